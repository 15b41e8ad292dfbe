"""LoRA (Hu et al., 2021) on a pretrained MiniLM, which sends a maintenance ticket to the right team."""

import pandas as pd
from peft import LoraConfig, inject_adapter_in_model
from torch import nn
from transformers import AutoModel, AutoTokenizer

NAME, TOKENS, PADDING = "sentence-transformers/all-MiniLM-L6-v2", 24, 0


class Classifier(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        encoder = AutoModel.from_pretrained(NAME, add_pooling_layer=False)
        # This freezes all but the adapters, so only they and the head are sent in each round.
        self.encoder = inject_adapter_in_model(LoraConfig(r=4, target_modules=["query", "value"]), encoder)
        self.head = nn.Linear(encoder.config.hidden_size, outputs)

    def forward(self, x):
        mask = x != PADDING
        states = self.encoder(input_ids=x.long(), attention_mask=mask).last_hidden_state
        return self.head((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1))


def build_model(input_shape, outputs):
    return Classifier(outputs)


def load_data(path):
    """A file to predict needs no column 'team'."""
    table, tokenizer = pd.read_csv(path), AutoTokenizer.from_pretrained(NAME)
    tokens = tokenizer(table["text"].fillna("").tolist(), padding="max_length", truncation=True, max_length=TOKENS)
    return tokens["input_ids"], table.get("team")
