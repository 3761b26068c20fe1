"""The learned optimizer for real models: a small LSTM steers each tensor, not each coordinate."""

from stepsmith.rules.tensor_lstm.rule import TensorLstm

__all__ = ["TensorLstm"]
