"""The hooks, and the live recording behind them."""
