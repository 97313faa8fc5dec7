from riskdsl._cli import main

main()
