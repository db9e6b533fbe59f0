import numpy as np
import pytest
import torch
from PIL import Image
from support.layouts import noise

from cbm_audit import InputError
from cbm_audit.vision.backbones.dinov3 import load_dinov3
from cbm_audit.vision.backbones.open_clip import load_open_clip
from cbm_audit.vision.backbones.transformers import load_transformers
from cbm_audit.vision.labellers.embeddings import EmbeddingLabeller
from cbm_audit.vision.labellers.grounding_dino import GroundingDino
from cbm_audit.vision.labellers.owlvit import OwlViT
from cbm_audit.vision.labellers.questions import QuestionAnswerer, QuestionSettings
from cbm_audit.vision.runtime import Runner

pytestmark = pytest.mark.xdist_group("vision")
PROMPTS = ["red", "a long beak", "blue"]


@pytest.fixture
def images():
    rng = np.random.default_rng(0)
    return [Image.fromarray(noise(rng, 40)).resize(size) for size in ((40, 40), (60, 40), (40, 40))]


def scores(labeller, prompts, images, batch_size=8):
    with torch.inference_mode():
        score = labeller.scorer(prompts)
    run = Runner(batch_size=batch_size).run
    return next(
        run(lambda batch: score(labeller.embed(batch)), lambda row: labeller.prepare(images[row]), [range(len(images))])
    )


@pytest.mark.parametrize("model", ["owlvit", "owlv2"])
def test_owlvit_gives_the_best_box_of_the_librarys_own_forward_pass(tiny, images, model):
    labeller = OwlViT(getattr(tiny, model))
    assert labeller.module.config.model_type == model
    inputs = labeller.processor(
        text=[PROMPTS] * 3, images=images, return_tensors="pt", padding="max_length", max_length=16
    )
    expected = labeller.module(**inputs).logits.sigmoid().amax(dim=1).detach().numpy()
    assert np.ptp(expected, axis=1).min() > 1e-3
    np.testing.assert_allclose(scores(labeller, PROMPTS, images), expected, atol=1e-5)


def test_prompts_that_would_be_cut_are_named(tiny):
    dinov3 = load_dinov3(**tiny.dinov3_text_fake)
    for labeller, prompt in (
        (OwlViT(tiny.owlvit), "x" * 15),
        (EmbeddingLabeller(load_open_clip(tiny.clip_vit, None), "cosine"), "bird " * 76),
        (EmbeddingLabeller(dinov3, "cosine"), "y" * 78),
        (GroundingDino(tiny.grounding_dino, None), "z " * 254),
    ):
        labeller.scorer(["red", prompt[:-5]])
        with pytest.raises(InputError, match=f"{prompt[:10]}.* tokens"):
            labeller.scorer(["red", prompt])


def test_grounding_dino_scores_every_concept_past_256_tokens(tiny, images):
    labeller = GroundingDino(tiny.grounding_dino, None)
    prompts = [f"concept {number}" for number in range(60)]
    captions = labeller.captions(prompts)
    assert len(captions) > 2
    assert max(len(caption.tokens) for caption in captions) <= 256
    decode = labeller.processor.tokenizer.decode
    assert [decode(caption.tokens[span]) for caption in captions for span in caption.spans] == prompts
    found = scores(labeller, prompts, images)
    assert found.shape == (3, 60)
    assert (found > 0).all()


def test_grounding_dino_scores_each_concept_on_its_own_tokens(tiny, images):
    labeller = GroundingDino(tiny.grounding_dino, None)
    inputs = labeller.processor(images=images[0], text="red. long beak. blue.", return_tensors="pt")
    boxes = labeller.module(**inputs).logits[0].sigmoid().detach().numpy()
    spans = boxes[:, 1:4], boxes[:, 5:13], boxes[:, 14:18]  # a token a letter
    expected = [(span.prod(axis=1) ** (1 / span.shape[1])).max() for span in spans]
    assert np.ptp(expected) > 1e-3
    np.testing.assert_allclose(scores(labeller, ["Red,", "A long-beak", "(blue)"], images[:1])[0], expected, atol=1e-5)


def test_grounding_dino_refuses_a_transformers_that_gives_other_scores(monkeypatch):
    monkeypatch.setattr("transformers.__version__", "5.17.0")
    with pytest.raises(InputError, match="transformers>=5.23"):
        GroundingDino("unread", None)


def test_grounding_dino_batched_equals_one_by_one(tiny, images):
    labeller = GroundingDino(tiny.grounding_dino, 2)  # so the captions differ in length
    np.testing.assert_allclose(scores(labeller, PROMPTS, images), scores(labeller, PROMPTS, images, 1), atol=1e-5)


def test_questions_share_one_pass_and_give_the_same_probabilities(tiny, images):
    labeller = QuestionAnswerer(tiny.smolvlm)
    questions = ["Is it red?", "Is it very very round?", "Is it blue?"]
    with torch.inference_mode():
        assert labeller.can_share(questions)
        expected = torch.stack([labeller.ask_one_by_one(image, questions) for image in images]).numpy()
        logits = labeller.module(**labeller._inputs(images[0], questions[0])).logits[0, -1].softmax(0)
    yes, no = (
        logits[labeller.processor.tokenizer.convert_tokens_to_ids(words)].sum()
        for words in (["Yes", "yes"], ["No", "no"])
    )
    assert expected[0, 0] == pytest.approx(float(yes / (yes + no)), abs=1e-5)
    assert np.ptp(expected, axis=1).min() > 1e-3
    np.testing.assert_allclose(scores(labeller, questions, images), expected, atol=1e-5)


def test_a_model_that_answers_packed_questions_differently_is_asked_one_by_one(tiny, images, monkeypatch):
    labeller, questions = QuestionAnswerer(tiny.smolvlm), ["Is it red?", "Is it blue?"]
    expected = scores(labeller, questions, images)
    monkeypatch.setattr(labeller, "_logits_together", lambda image, packing: torch.zeros(2, 1))
    np.testing.assert_allclose(scores(labeller, questions, images), expected, atol=1e-5)


@pytest.mark.parametrize("model", ["clip_vit", "clip_resnet", "siglip"])
@pytest.mark.parametrize("similarity", ["cosine", "cos_cubed"])
def test_embedding_similarity_is_eq_16(tiny, images, model, similarity):
    from scipy.spatial.distance import cdist
    from scipy.stats import zscore

    network = load_open_clip(getattr(tiny, model), None)
    with torch.inference_mode():
        pair = [
            network.forward(torch.stack([network.prepare(i) for i in images])).numpy(),
            network.embed_text(PROMPTS).numpy(),
        ]
    pair = [zscore(vectors, axis=1) ** 3 for vectors in pair] if similarity == "cos_cubed" else pair
    np.testing.assert_allclose(
        scores(EmbeddingLabeller(network, similarity), PROMPTS, images), 1 - cdist(*pair, "cosine"), atol=1e-4
    )


def test_clip_takes_architecture_and_preprocessing_from_its_weights(tiny):
    network = load_open_clip(tiny.clip_vit, None)
    assert any(type(module).__name__ == "QuickGELU" for module in network.module.modules())
    assert network.prepare(Image.new("RGB", (50, 40), "white")).unique().tolist() == [2.0]


@pytest.mark.parametrize(
    ("name", "tag", "quick"),
    [("ViT-B-16", "openai", True), ("RN50", "openai", True), ("ViT-B-32", "laion2b_s34b_b79k", False)],
)
def test_openai_weights_get_quick_gelu(monkeypatch, name, tag, quick):
    import open_clip

    def stop(name, tag, force_quick_gelu):
        raise LookupError(force_quick_gelu)

    monkeypatch.setattr(open_clip, "create_model_from_pretrained", stop)
    with pytest.raises(LookupError, match=str(quick)):
        load_open_clip(name, tag)


def test_open_clip_without_weights_is_refused():
    with pytest.raises(InputError, match="random weights"):
        load_open_clip("ViT-B-16", None)


@pytest.mark.parametrize("model", ["transformers_clip", "transformers_siglip"])
def test_a_dual_encoder_gives_the_cosines_of_the_librarys_own_forward_pass(tiny, images, model):
    from transformers import AutoModel, AutoProcessor

    name = getattr(tiny, model)
    processor = AutoProcessor.from_pretrained(name)
    inputs = processor(text=PROMPTS, images=images, padding="max_length", max_length=32, return_tensors="pt")
    output = AutoModel.from_pretrained(name)(input_ids=inputs["input_ids"], pixel_values=inputs["pixel_values"])
    expected = (output.image_embeds @ output.text_embeds.T).detach().numpy()
    labeller = EmbeddingLabeller(load_transformers(name), "cosine")
    assert np.ptp(expected, axis=1).min() > 1e-3
    np.testing.assert_allclose(scores(labeller, PROMPTS, images), expected, atol=1e-5)
    with pytest.raises(InputError, match="'xxxx.* tokens.* at most 32"):
        labeller.scorer(["red", "x" * 31])


def test_a_model_without_a_text_tower_is_no_labeller(tiny):
    with pytest.raises(InputError, match="DINOv3ViTModel has no text tower"):
        EmbeddingLabeller(load_transformers(tiny.dinov3_vit), "cosine").scorer(PROMPTS)


@torch.inference_mode()
def test_a_confident_no_does_not_hide_that_packing_breaks_qwens_positions(tiny, images):
    labeller, questions = QuestionAnswerer(tiny.qwen), ["Is it red?", "Is it very blue?"]
    expected = torch.stack([labeller.ask_one_by_one(image, questions) for image in images])
    lean = torch.zeros(labeller.module.lm_head.out_features).index_fill(0, torch.tensor(labeller.no), 20)
    with labeller.module.lm_head.register_forward_hook(lambda module, inputs, logits: logits + lean):
        packed = labeller._yes_share(labeller._logits_together(images[0], labeller._packing(questions)))
        assert torch.allclose(packed, labeller.ask_one_by_one(images[0], questions), atol=1e-4)
        assert not labeller.can_share(questions)
    np.testing.assert_allclose(scores(labeller, questions, images), expected, atol=1e-5)


@torch.inference_mode()
def test_idefics2_answers_and_blip_is_refused_at_once(tiny, images):
    labeller, questions = QuestionAnswerer(tiny.idefics2), ["Is it red?", "Is it very blue?"]
    expected = torch.stack([labeller.ask_one_by_one(image, questions) for image in images])
    assert np.ptp(expected.numpy(), axis=1).min() > 1e-3
    np.testing.assert_allclose(scores(labeller, questions, images), expected, atol=1e-5)
    with pytest.raises(InputError, match="no chat template"):
        QuestionAnswerer(tiny.blip)


@pytest.mark.parametrize(
    ("model", "memory", "is_corrected"),
    [("HuggingFaceTB/SmolVLM-256M-Instruct", 0, False), ("Qwen/Qwen2.5-VL-3B-Instruct", 12000, True)],
)
def test_a_question_models_name_sets_its_memory_and_revision(model, memory, is_corrected):
    settings = QuestionSettings(kind="vqa", model=model)
    assert (settings.extra_memory_mb(), bool(settings.corrections())) == (memory, is_corrected)
