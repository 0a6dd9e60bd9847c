"""Holds PyTorch on the device against PyTorch on the CPU."""

import copy
import sys
import unittest

try:
    import torch
    from torch import nn
except ImportError:
    print("skipped: this Python has no PyTorch")
    sys.exit(77)

torch.backends.cudnn.enabled = False


def train(model, inputs, labels, device):
    model = copy.deepcopy(model).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9)
    losses = []
    for _ in range(30):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, [weights.detach().cpu() for weights in model.parameters()]


class Models(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(1)

    def test_a_perceptron_learns_the_same(self):
        inputs = torch.randn(96, 20)
        labels = (inputs @ torch.randn(20, 5)).argmax(1)
        model = nn.Sequential(nn.Linear(20, 33), nn.ReLU(), nn.Linear(33, 5))
        losses, weights = train(model, inputs, labels, "cuda")
        torch.testing.assert_close(
            (losses, weights), train(model, inputs, labels, "cpu"), rtol=1e-3, atol=1e-4
        )
        self.assertLess(losses[-1], losses[0] / 10)

    def test_a_transformer_gives_the_same(self):
        layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
        model = nn.Sequential(
            nn.Embedding(50, 32), nn.TransformerEncoder(layer, 2), nn.Linear(32, 50)
        ).eval()
        tokens = torch.randint(50, (3, 11))
        with torch.no_grad():
            expected = model(tokens)
            torch.testing.assert_close(
                model.cuda()(tokens.cuda()).cpu(), expected, rtol=1e-5, atol=1e-5
            )


if __name__ == "__main__":
    unittest.main()
