"""Results that were made elsewhere: imported predictions, predictions on HANS, and tables of runs."""
