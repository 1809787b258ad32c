"""InferSent (Conneau et al. 2017), as a transformers model so that it saves and loads like the others."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSequenceClassification, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput


class InferSentConfig(PreTrainedConfig):
    model_type = "raydebias-infersent"
    vocab_size: int = 4
    embedding_size: int = 300
    hidden_size: int = 512
    dropout: float = 0.0


class InferSent(PreTrainedModel):
    config_class = InferSentConfig

    def __init__(self, config: InferSentConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.embeddings = nn.Embedding(config.vocab_size, config.embedding_size).requires_grad_(False)
        # Two one-way LSTMs over padded rows equal a packed BiLSTM, and are several times faster on a CPU.
        self.rightward = nn.LSTM(config.embedding_size, width, batch_first=True)
        self.leftward = nn.LSTM(config.embedding_size, width, batch_first=True)
        self.classifier = nn.Sequential(
            nn.Dropout(config.dropout),
            nn.Linear(8 * width, width),
            nn.Tanh(),
            nn.Linear(width, width),
            nn.Tanh(),
            nn.Linear(width, config.num_labels),
        )
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Keeps torch's own initialisation."""

    def encode(self, input_ids: Tensor, in_sentence: Tensor, longest: int = 0) -> Tensor:
        """The max-pooled states of the run of tokens that `in_sentence` marks in each row.

        A caller that knows the longest run saves the host from waiting for a GPU.
        """
        lengths = in_sentence.sum(1, keepdim=True)
        start = in_sentence.int().argmax(1, keepdim=True)
        steps = torch.arange(longest or int(lengths.max()), device=input_ids.device)
        is_real = steps < lengths
        pooled = []
        for lstm, order in ((self.rightward, steps), (self.leftward, lengths - 1 - steps)):
            # Autocast runs cuDNN's LSTM in fp16 even when asked for bf16, and then no scaler guards its gradients.
            # oneDNN trains none in fp16, and in bf16 only on some processors.
            with torch.autocast(input_ids.device.type, enabled=False):
                ordered_ids = input_ids.gather(1, start + order * is_real)
                states, _ = lstm(self.embeddings(ordered_ids))
            pooled.append(states.masked_fill(~is_real[..., None], -1).amax(1))
        return torch.cat(pooled, -1)

    def sentences(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor, longest: tuple[int, int] = (0, 0)
    ) -> tuple[Tensor, Tensor]:
        """The premise's vector and the hypothesis's."""
        is_real = attention_mask.bool()
        premise = self.encode(input_ids, is_real & (token_type_ids == 0), longest[0])
        hypothesis = self.encode(input_ids, is_real & (token_type_ids == 1), longest[1])
        return premise, hypothesis

    def classify(self, premise: Tensor, hypothesis: Tensor) -> Tensor:
        return self.classifier(torch.cat([premise, hypothesis, (premise - hypothesis).abs(), premise * hypothesis], -1))

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor, **_: Any) -> Any:
        premise, hypothesis = self.sentences(input_ids, attention_mask, token_type_ids)
        return SequenceClassifierOutput(logits=self.classify(premise, hypothesis))


AutoConfig.register(InferSentConfig.model_type, InferSentConfig)
AutoModelForSequenceClassification.register(InferSentConfig, InferSent)
