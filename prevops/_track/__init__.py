"""`track`: the monitor's loop on a DataFrame, with a store in memory."""
