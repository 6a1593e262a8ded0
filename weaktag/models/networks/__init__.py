"""The networks, each of which turns a batch into a vector for each word."""

from weaktag.models.architecture import BILSTM, Architecture, Convolutional, Precision
from weaktag.models.networks.bilstm import BiLSTMNetwork
from weaktag.models.networks.network import Network
from weaktag.models.networks.pretrained import Pretrained
from weaktag.models.networks.transformer import ConvolutionalNetwork, FrozenNetwork, TunedNetwork
from weaktag.models.training.fit import Weights


def build(architecture: Architecture, pretrained: Pretrained, precision: Precision, tables: Weights) -> Network:
    """On `pretrained`'s device. The BiLSTM takes its vocabularies from `tables`, and loads nothing pretrained."""
    network: Network
    if architecture.encoder == BILSTM:
        network = BiLSTMNetwork(architecture, tables, pretrained.device)
    elif isinstance(architecture, Convolutional):
        network = ConvolutionalNetwork(architecture, pretrained, precision)
    elif architecture.layers == 0:
        network = FrozenNetwork(architecture, pretrained, precision)
    else:
        network = TunedNetwork(architecture, pretrained, precision)
    return network.to(pretrained.device)
