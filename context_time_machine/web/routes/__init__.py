"""The routes. A handler reads its parameters, calls the library, and returns what that gave."""
