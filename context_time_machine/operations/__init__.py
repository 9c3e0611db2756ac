"""One typed request and result for each verb. Every front end calls these."""
