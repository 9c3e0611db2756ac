"""What every front end calls. Each verb's module has the same three parts:

- a request, whose fields are the verb's flags;
- `plan(request)`, which checks it and gives a plan with a `quote`, and neither sends nor starts anything;
- `run(plan, callbacks)`, which gives a result with `to_dict()`. A plan is run once.

A verb that may use another user's command or URL takes `plan(request, confirm)`, to ask about that.
"""
