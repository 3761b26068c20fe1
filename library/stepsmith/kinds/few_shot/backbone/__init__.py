"""Few-shot learning on the features of a frozen, pretrained network."""
