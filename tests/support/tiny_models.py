"""Tiny random-weight models of the classes that the real ones have, saved as their libraries save them."""

import json
import string
from functools import cached_property

import torch
from safetensors.torch import save_file

_LAYERS = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_VISION = _LAYERS | {"image_size": 32, "patch_size": 8}
_SQUARE = {"height": 32, "width": 32}
_CHARACTERS = string.ascii_lowercase + string.digits + string.punctuation

# DINOv3's text head is in no package. This is a fake of its interface, not the model.
_FAKE_DINOV3 = """
import torch

class Fake(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.visual_model = torch.nn.ModuleDict({"backbone": torch.nn.Conv2d(3, 8, 32, 32)})
        self.text_model = torch.nn.EmbeddingBag(256, 8)

    def encode_image(self, images):
        return self.visual_model.backbone(images).relu().mean((2, 3))

    def encode_text(self, tokens):
        return self.text_model(tokens)

class Tokenizer:
    def tokenize(self, texts, context_length=77):
        return torch.tensor([list(text.encode()[:context_length].ljust(context_length, b"\\0")) for text in texts])

def dinov3_vitl16_dinotxt_tet1280d20h24l(*, pretrained, bpe_path_or_url):
    assert not pretrained and open(bpe_path_or_url, "rb").read(2) == b"\\x1f\\x8b"
    return Fake(), Tokenizer()
"""


def _clip_tokenizer():
    from transformers import CLIPTokenizer

    tokens = [*_CHARACTERS, *(f"{c}</w>" for c in _CHARACTERS), "<|startoftext|>", "<|endoftext|>"]
    return CLIPTokenizer(vocab={token: i for i, token in enumerate(tokens)}, merges=[], pad_token="!")


def _word_tokenizer(*marks):
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    text = "Yes No yes no User Assistant : ? Is it very red blue round"
    words = ["<pad>", "<unk>", *marks, *text.split()]
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", unk_token="<unk>")
    tokenizer.add_special_tokens({"additional_special_tokens": list(marks)})
    return tokenizer


def _language_model(tokenizer):
    return _LAYERS | {"vocab_size": len(tokenizer), "num_hidden_layers": 2, "initializer_range": 0.3, "pad_token_id": 0}


def _chat(image):
    return f"User:{image}" + "{{ messages[0]['content'][1]['text'] }}<end_of_utterance> Assistant:"


class TinyModels:
    def __init__(self, folder):
        self.folder = folder

    def _place(self, name):
        torch.manual_seed(0)
        (self.folder / name).mkdir()
        return self.folder / name

    def _save(self, name, make_model, processor):
        folder = self._place(name)
        make_model().save_pretrained(folder)
        processor.save_pretrained(folder)
        return str(folder)

    @cached_property
    def transformers_clip(self):
        import transformers as t

        tokenizer = _clip_tokenizer()
        text = {"vocab_size": len(tokenizer), "max_position_embeddings": 32, "eos_token_id": tokenizer.eos_token_id}
        config = t.CLIPConfig(text_config=_LAYERS | text, vision_config=_VISION, projection_dim=8)
        images = t.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=_SQUARE)
        return self._save("transformers_clip", lambda: t.CLIPModel(config), t.CLIPProcessor(images, tokenizer))

    @cached_property
    def transformers_siglip(self):
        import sentencepiece
        import transformers as t

        pieces = self.folder / "spiece.model"
        with pieces.open("wb") as file:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(string.ascii_lowercase), model_writer=file, model_type="char", minloglevel=2
            )
        tokenizer = t.SiglipTokenizer(str(pieces), model_max_length=32)
        text = {"vocab_size": len(tokenizer), "max_position_embeddings": 32}
        config = t.SiglipConfig(text_config=_LAYERS | text, vision_config=_VISION)
        processor = t.SiglipProcessor(t.SiglipImageProcessor(size=_SQUARE), tokenizer)
        return self._save("transformers_siglip", lambda: t.SiglipModel(config), processor)

    @cached_property
    def owlvit(self):
        return self._owl("OwlViT")

    @cached_property
    def owlv2(self):
        return self._owl("Owlv2")

    def _owl(self, family):
        import transformers as t

        tokenizer = _clip_tokenizer()
        config = getattr(t, f"{family}Config")(
            text_config=_LAYERS | {"vocab_size": len(tokenizer), "max_position_embeddings": 16},
            vision_config=_LAYERS | {"image_size": 32, "patch_size": 8},
            projection_dim=16,
        )

        def make():
            model = getattr(t, f"{family}ForObjectDetection")(config)
            for parameter in model.class_head.parameters():  # else every score saturates
                parameter.data.normal_(0, 0.1)
            return model

        images = getattr(t, f"{family}ImageProcessor")(size=_SQUARE)
        return self._save(family, make, getattr(t, f"{family}Processor")(images, tokenizer))

    @cached_property
    def grounding_dino(self):
        import transformers as t

        # The model finds phrases by BERT's own numbers for these marks.
        special = {"[PAD]": 0, "[UNK]": 100, "[CLS]": 101, "[SEP]": 102, "[MASK]": 103, ".": 1012, "?": 1029}
        pieces = [*(c for c in _CHARACTERS if c not in ".?"), *(f"##{c}" for c in _CHARACTERS)]
        vocabulary = special | {piece: 200 + i for i, piece in enumerate(pieces)}
        vocabulary |= {f"[unused{i}]": i for i in range(1030) if i not in set(vocabulary.values())}
        config = t.GroundingDinoConfig(
            backbone_config=t.SwinConfig(
                embed_dim=8, depths=[1, 1, 1], num_heads=[1, 1, 1], window_size=2, out_indices=[2, 3]
            ),
            text_config=t.BertConfig(**_LAYERS, vocab_size=1030),
            d_model=32,
            encoder_layers=1,
            decoder_layers=2,
            encoder_ffn_dim=32,
            decoder_ffn_dim=32,
            encoder_attention_heads=2,
            decoder_attention_heads=2,
            num_feature_levels=2,
            num_queries=4,
        )

        def make():
            model = t.GroundingDinoForObjectDetection(config)
            model.model.decoder.layer_norm.weight.data.fill_(0.1)  # else every score saturates
            return model

        images = t.GroundingDinoImageProcessor(size={"shortest_edge": 32, "longest_edge": 48})
        return self._save("grounding_dino", make, t.GroundingDinoProcessor(images, t.BertTokenizer(vocab=vocabulary)))

    @cached_property
    def smolvlm(self):
        import transformers as t

        tokenizer = _word_tokenizer("<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>")
        images = t.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
        text = _language_model(tokenizer) | {"model_type": "llama"}
        config = t.Idefics3Config(
            vision_config=_VISION, text_config=text, image_token_id=2, scale_factor=2, pad_token_id=0
        )
        processor = t.Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=_chat("<image>"))
        return self._save("smolvlm", lambda: t.Idefics3ForConditionalGeneration(config), processor)

    @cached_property
    def idefics2(self):
        import transformers as t

        tokenizer = _word_tokenizer("<image>", "<fake_token_around_image>", "<end_of_utterance>")
        images = t.Idefics2ImageProcessor(size={"shortest_edge": 32, "longest_edge": 32})
        text = _language_model(tokenizer) | {"model_type": "mistral", "num_key_value_heads": 2}
        resampler = {"hidden_size": 16, "resampler_n_latents": 4, "resampler_depth": 1, "resampler_head_dim": 4}
        config = t.Idefics2Config(vision_config=_VISION, text_config=text, perceiver_config=resampler, image_token_id=2)
        processor = t.Idefics2Processor(images, tokenizer, image_seq_len=4, chat_template=_chat("<image>"))
        return self._save("idefics2", lambda: t.Idefics2ForConditionalGeneration(config), processor)

    @cached_property
    def qwen(self):
        import transformers as t

        marks = ["<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>", "<end_of_utterance>"]
        tokenizer = _word_tokenizer(*marks)
        rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
        config = t.Qwen2_5_VLConfig(
            text_config=_language_model(tokenizer) | {"num_key_value_heads": 2, "rope_parameters": rope},
            vision_config={
                "depth": 1,
                "hidden_size": 16,
                "intermediate_size": 16,
                "num_heads": 2,
                "out_hidden_size": 16,
            },
            image_token_id=2,
            video_token_id=3,
            vision_start_token_id=4,
            vision_end_token_id=5,
        )
        template = _chat("<|vision_start|><|image_pad|><|vision_end|>")
        processor = t.Qwen2_5_VLProcessor(t.Qwen2VLImageProcessor(), tokenizer, t.Qwen2VLVideoProcessor(), template)
        return self._save("qwen", lambda: t.Qwen2_5_VLForConditionalGeneration(config), processor)

    @cached_property
    def blip(self):
        import transformers as t

        tokenizer = _word_tokenizer()
        config = t.BlipConfig(text_config=_LAYERS | {"vocab_size": len(tokenizer)}, vision_config=_VISION)
        processor = t.BlipProcessor(t.BlipImageProcessor(size=_SQUARE), tokenizer)
        return self._save("blip", lambda: t.BlipForConditionalGeneration(config), processor)

    @cached_property
    def vit_classifier(self):
        import transformers as t

        images = t.ViTImageProcessor(size=_SQUARE)
        return self._save("vit_classifier", lambda: t.ViTForImageClassification(t.ViTConfig(**_VISION)), images)

    @cached_property
    def vit_mae(self):
        import transformers as t

        images = t.ViTImageProcessor(size=_SQUARE)
        return self._save("vit_mae", lambda: t.ViTMAEModel(t.ViTMAEConfig(**_VISION)), images)

    @cached_property
    def dinov3_vit(self):
        import transformers as t

        config = t.DINOv3ViTConfig(**_LAYERS, image_size=32, patch_size=8)
        return self._save(
            "dinov3_vit", lambda: t.DINOv3ViTModel(config), t.DINOv3ViTImageProcessor(size={"height": 32, "width": 32})
        )

    @cached_property
    def dinov3_text_fake(self):
        folder = self._place("dinov3_text")
        (folder / "hubconf.py").write_text(_FAKE_DINOV3)
        torch.save(torch.nn.EmbeddingBag(256, 8).state_dict(prefix="text_model."), folder / "text.pth")
        torch.save(torch.nn.Conv2d(3, 8, 32, 32).state_dict(), folder / "image.pth")
        return {
            "repository": str(folder),
            "weights": str(folder / "text.pth"),
            "backbone_weights": str(folder / "image.pth"),
        }

    def _open_clip(self, name, vision, text=None, **more):
        import open_clip

        folder = self._place(name)
        text = {"context_length": 77, "vocab_size": 49408, "width": 8, "heads": 1, "layers": 1} | (text or {})
        config = {"embed_dim": 8, "vision_cfg": {"image_size": 32} | vision, "text_cfg": text} | more
        kind = open_clip.CustomTextCLIP if more.get("custom_text") else open_clip.CLIP
        model = kind(**{key: value for key, value in config.items() if key != "custom_text"})
        preprocessing = {"mean": [0.5] * 3, "std": [0.25] * 3}
        (folder / "open_clip_config.json").write_text(
            json.dumps({"model_cfg": config, "preprocess_cfg": preprocessing})
        )
        save_file(model.state_dict(), folder / "open_clip_model.safetensors")
        return str(folder)

    @cached_property
    def clip_vit(self):
        return self._open_clip(
            "clip_vit", {"layers": 1, "width": 16, "head_width": 8, "patch_size": 16}, quick_gelu=True
        )

    @cached_property
    def clip_resnet(self):
        return self._open_clip("clip_resnet", {"layers": [1, 1, 1, 1], "width": 2, "head_width": 32})

    @cached_property
    def siglip(self):
        vision = {"timm_model_name": "test_vit", "timm_pool": "token", "timm_proj": "linear", "image_size": 160}
        text = {"context_length": 16, "no_causal_mask": True, "pool_type": "last"}
        return self._open_clip("siglip", vision, text, custom_text=True, init_logit_bias=-10)

    @cached_property
    def timm_resnet(self):
        import timm

        folder = self._place("timm_resnet")
        model = timm.create_model("test_resnet")
        model.pretrained_cfg["input_size"] = model.pretrained_cfg["test_input_size"] = (3, 32, 32)
        timm.models.save_for_hf(model, folder, safe_serialization=True)
        return str(folder)
