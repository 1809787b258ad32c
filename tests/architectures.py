"""Small checkpoints of any architecture that transformers offers for sequence classification."""

import dataclasses

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

from raydebias.data.pairs import Pairs

ALL = sorted(MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES)
LAYERS, POSITIONS = 3, 64
PAIRS = Pairs(
    "some pairs",
    [
        "a dog runs",
        "two old men sit on a bench in the park and feed the birds while a dog sleeps under the tree by the lake",
        "a dog sleeps on the bench",
        "the birds sit in a tree",
    ],
    ["a dog sleeps", "the men feed the dog by the lake", "a dog runs", "two birds sleep"],
    ["contradiction", "neutral", "contradiction", "entailment"],
)
_WORDS = ["<s>", "<pad>", "</s>", "<unk>", *sorted({word for pair in PAIRS.texts() for word in " ".join(pair).split()})]

# Each config takes the fields that it has.
_SIZES = {
    LAYERS: "num_hidden_layers n_layer n_layers num_layers encoder_layers",
    POSITIONS: "max_position_embeddings n_positions max_seq_len",
    32: "hidden_size d_model n_embd emb_dim dim embedding_size input_embedding_size output_embedding_size d_latents "
    "word_embed_proj_dim pooler_hidden_size entity_emb_size",
    48: "intermediate_size d_ff d_inner dff ffn_dim hidden_dim encoder_ffn_dim decoder_ffn_dim feed_forward_size "
    "ffn_hidden_size",
    4: "num_attention_heads n_head n_heads num_heads num_key_value_heads encoder_attention_heads "
    "decoder_attention_heads num_experts num_local_experts n_routed_experts rotary_dim",
    8: "head_dim d_head d_kv kv_channels attention_head_size qk_rope_head_dim qk_nope_head_dim v_head_dim "
    "linear_key_head_dim linear_value_head_dim entity_vocab_size attention_window num_latents",
    16: "moe_intermediate_size shared_expert_intermediate_size q_lora_rank kv_lora_rank intra_bottleneck_size",
    2: "num_experts_per_tok linear_num_key_heads linear_num_value_heads eos_token_id eos_index sep_token_id",
    1: "decoder_layers num_decoder_layers n_group topk_group depth pad_token_id pad_index",
    0: "bos_token_id cls_token_id decoder_start_token_id",
    400: "vocab_size",
    0.2: "initializer_range init_std",  # wide, so that a leak from padding is large
}
_SMALL = {key: value for value, keys in _SIZES.items() for key in keys.split()}
DEBERTA_V3 = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["p2c", "c2p"], "pooler_dropout": 0.1}
DEBERTA_V3 |= {"position_biased_input": False, "norm_rel_ebd": "layer_norm", "pooler_hidden_size": 32}
_ROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [1, 1, 2]}
# transformers gives these their own class of tokenizer, whatever was saved.
_BYTE_LEVEL = {"qwen2": transformers.Qwen2Tokenizer, "qwen3_5": transformers.Qwen3_5Tokenizer}
_OWN = {
    "cohere_compass_text": {"rope_parameters": {"full_attention": _ROPE}},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lilt": {"hidden_size": 48, "channel_shrink_ratio": 2},
    "phimoe": {"router_jitter_noise": 0.0},
    "funnel": {"block_sizes": [1, 2]},
    "gpt2": {"pad_token_id": None},
    "gpt_neo": {"attention_types": [[["global", "local", "global"], 1]]},
    "reformer": {"axial_pos_shape": [8, 8], "axial_pos_embds_dim": [16, 16], "attn_layers": ["local"] * LAYERS},
    "t5": {"decoder_start_token_id": 0},
    "xmod": {"default_language": "en_XX"},
    "layoutlmv3": {"visual_embed": False, "coordinate_size": 4, "shape_size": 8},
    "roc_bert": {"shape_vocab_size": 8, "pronunciation_vocab_size": 8},
    "zamba": {"layers_block_type": ["hybrid", "hybrid", "mamba"], "attention_head_dim": 16},
    "zamba2": {"layers_block_type": ["hybrid", "mamba", "hybrid"], "chunk_size": 8},
}


def small_config(kind, **changes):
    return _shrunk(type(transformers.AutoConfig.for_model(kind)), **_OWN.get(kind, {}) | changes)


def _shrunk(config_class, **changes):
    values = {field.name: _SMALL[field.name] for field in dataclasses.fields(config_class) if field.name in _SMALL}
    if hasattr(config_class, "linear_key_head_dim"):  # their first layer of full attention would be the fourth
        values["full_attention_interval"] = 2
    for key in config_class.sub_configs:
        part = getattr(config_class(), key)
        if part is not None:
            values[key] = _shrunk(type(part))
    return config_class(**values | changes)


def small_tokenizer(config):
    """Marks a pair as the family's own tokenizers do: a decoder's adds nothing, and only some give token types."""
    if config.model_type in _BYTE_LEVEL:
        return _BYTE_LEVEL[config.model_type]().train_new_from_iterator([PAIRS.premise], 400)
    decoder = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not hasattr(config, "type_vocab_size")
    backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(_WORDS)}, unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    if not decoder or config.is_encoder_decoder:
        backend.post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 0))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_input_names=[
            "input_ids",
            "attention_mask",
            *["token_type_ids"] * (getattr(config, "type_vocab_size", 0) > 1),
        ],
        bos_token="<s>",
        eos_token="</s>",
        unk_token="<unk>",
        **({} if getattr(config, "pad_token_id", 1) is None else {"pad_token": "<pad>"}),
    )


def save_small(kind, folder, labels=("contradiction", "entailment", "neutral"), **changes):
    """A tuned classifier in which no weight has the value that a new one would be given."""
    if kind == "deberta-v3":
        kind, changes = "deberta-v2", DEBERTA_V3 | {"position_buckets": 16} | changes
    torch.manual_seed(1)
    config = small_config(kind, id2label=dict(enumerate(labels)), **changes)
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim == 1:  # the others are random already
                weight.add_(0.02 * torch.randn_like(weight))
    model.save_pretrained(folder)
    small_tokenizer(config).save_pretrained(folder)
    return model
