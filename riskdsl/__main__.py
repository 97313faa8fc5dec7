from riskdsl._cli import run

run()
