"""The cycle that places a server. It names no rule, and knows neither Nova nor FPGAs."""
