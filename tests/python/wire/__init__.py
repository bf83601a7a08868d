"""The rules of the SQS API as a client sees them, each run on both the JSON and Query protocols."""
