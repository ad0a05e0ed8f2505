"""From out-of-sample scores and labels to probabilities that hold. No network is needed here."""
