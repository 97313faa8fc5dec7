"""The parts of a study's page that the report does not have. Each reads the study's JSON, and computes nothing."""
