"""Which network an architecture means."""

from weaktag.models.bilstm import BiLSTMNetwork
from weaktag.models.fit import Weights
from weaktag.models.frozen import FrozenNetwork
from weaktag.models.network import Network
from weaktag.models.pretrained import Pretrained
from weaktag.models.settings import BILSTM, Architecture, Precision
from weaktag.models.tuned import TunedNetwork


def build(architecture: Architecture, pretrained: Pretrained, precision: Precision, tables: Weights) -> Network:
    """On `pretrained`'s device. The BiLSTM takes its vocabularies from `tables`, and loads nothing pretrained."""
    network: Network
    if architecture.encoder == BILSTM:
        network = BiLSTMNetwork(architecture, tables, pretrained.device)
    elif architecture.layers == 0:
        network = FrozenNetwork(architecture, pretrained, precision)
    else:
        network = TunedNetwork(architecture, pretrained, precision)
    return network.to(pretrained.device)
