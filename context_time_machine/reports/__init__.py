"""Plain data and wording for every front end, and the exports."""
