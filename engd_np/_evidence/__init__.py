"""What is known of a result, and the one verdict that rests on it.

`verdict.py` decides, and `diagnosis.py` and `messages.py` put that in words. The other files gather evidence:
residuals on fresh points, the distance from a better solution, stationarity, and the statistics of a fit.
"""
