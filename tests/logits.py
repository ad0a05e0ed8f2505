import torch


def honest_logits(count, classes=10):
    """Logits, and labels drawn from their own softmax."""
    logits = torch.randn(count, classes) * 3
    return logits, torch.multinomial(logits.softmax(-1), 1)[:, 0]
