"""What a reader of a study's page needs to know, without the paper or the config."""

ELEMENTS = {
    "backbone": "Drawn scenes of four objects, for training the backbone.",
    "task": "Drawn images of one object, whose shape, colour and texture make its class.",
    "near_all": "Drawn images of four objects that share all their concepts.",
    "near_some": "Drawn images of four independent objects.",
    "ood": "Out-of-distribution images: abstract drawings of one concept alone.",
}
_METHODS = {"pcbm": "A PCBM", "lfcbm": "An LF-CBM", "vlgcbm": "A VLG-CBM", "pcbm_text": "A PCBM"}
TABLES = {
    "faithfulness_summary": "Each model's measures",
    "shift_summary": "Each pair of datasets, as means over concepts",
    "shift_correlation": "Pearson's r between the divergence and the error, over pairs of datasets",
    "label_free_divergence": "The divergence of whole datasets from the task",
    "random_baseline_summary": "Heads on random directions",
    "model_accuracy_summary": "Each model's class accuracy",
    "labeller_ranking": "The labellers, least systematic first",
    "leakage_summary": "Each model's leakage",
    "repair_summary": "Each model before and after its repair",
    "paper_comparison": "The paper's numbers and this study's",
    "backbone": "The backbone's training",
}
COLUMNS = {
    "source": "The dataset or labeller that the concepts were learnt from.",
    "target": "The dataset on which they are used.",
    "negatives": "Where the examples without a concept come from; auxiliary is the source dataset.",
    "target_sample": "Balanced has as many target images with each concept as without; natural is a random sample.",
    "threshold_rule": "How scores were turned into present or absent.",
    "cosine": "Between a concept's direction and one that is fitted on the task's true labels.",
    "score_correlation": "Between the scores of those two directions.",
    "acc_aux": "Concept accuracy against the kind of labels that the model learnt from.",
    "acc_task": "Concept accuracy against the task's true labels.",
    "balanced_acc_task": "The mean of sensitivity and specificity, against the task's true labels.",
    "auroc_task": "Concept AUROC against the task's true labels; 0.5 is chance.",
    "acc_head": "Class accuracy of the learned head.",
    "acc_oracle": "Class accuracy of the oracle head, which takes each concept at its name.",
    "n_concepts": "The number of concepts.",
    "n_measured": "How many concepts could be compared with true labels.",
    "n_dropped": "How many concepts the method left out.",
    "nec": "The number of effective concepts: the head's mean number of non-zero weights a class.",
    "head_converged": "The share of seeds on which the head's fit converged.",
    "divergence": "Of a concept's training examples from the target, from 0 to 2. Chance can make it negative.",
    "aux_error": "A concept's error on held-out examples like those it was learnt from.",
    "target_error": "Its error on the target.",
    "generalization_error": "target_error - aux_error.",
    "balanced_generalization_error": "The same, with present and absent target images weighted equally.",
    "bound": "aux_error + divergence / 2: the measurable part of the paper's bound on target_error (Eq. 6).",
    "with_diagonal": "Over all pairs of datasets.",
    "without_diagonal": "Without the pairs of a dataset with itself.",
    "estimate": "The divergence of all the source's images from the task's, from 0 to 2. It needs no labels.",
    "low": "The lower end of its 95% interval.",
    "high": "The upper end.",
    "k": "The number of directions or concepts.",
    "reconstruction_mse": "The mean squared error of activations that are decoded by least squares.",
    "acc_baseline": "Class accuracy without a bottleneck, of a dense classifier on the activations.",
    "acc_constructive": "That head's accuracy on activations that are decoded by the paper's Eq. 2.",
    "constructive_mse": "The mean squared error of that decoding.",
    "activation_variance": "The activations' mean variance: the error of always giving their mean.",
    "activation_rank": "The number of dimensions that the activations span.",
    "rank": "By effect; 1 is the least systematic.",
    "rank_by_paper_rule": "By rho_absolute, as in the paper.",
    "effect": "How strongly the errors correlate with the activations, given the true label, less what chance gives.",
    "rho_conditional": "The mean |correlation| of the errors with single activations, given the true label.",
    "rho_absolute": "The mean |correlation| of the absolute error with single activations.",
    "rho_signed": "The same for the signed error, which isn't 0 even for random errors.",
    "share_systematic": "The share of concepts whose errors depend on the activations, by a permutation test.",
    "share_flagged_absolute": "The share with a significant correlation of the absolute error.",
    "share_flagged_signed": "The same for the signed error.",
    "share_untestable": "The share that can't be tested, as for labels that are perfect or constant.",
    "balanced_accuracy": "The mean of sensitivity and specificity; 0.5 is chance.",
    "auroc": "The chance that an image with the concept scores higher than one without.",
    "n_truth": "The number of images with true labels.",
    "task_error": "The concepts' mean error rate on the task's test images.",
    "irrelevant_share": "The share of a decision that comes from concepts which the predicted class lacks.",
    "irrelevant_share_oracle": "The same for the oracle head, which takes each concept at its name.",
    "leakage_nats": "What the scores say about the class beyond the true concepts, in nats.",
    "true_labels": "How many labelled images the repair used.",
    "place": "The table or figure of the paper.",
    "held_out_f1": "The backbone's F1 score on its own targets, on held-out images.",
}


def labeller(kind: str, network: object) -> str:
    if kind == "file":
        return "Labels from a file."
    return f"The network {network}." if network else f"A labeller of the kind {kind}."


def model(method: str, dataset: str | None, labeller: str | None) -> str:
    name = _METHODS.get(method, f"A model ({method})")
    if dataset:
        return f"{name} whose concepts were learnt from the true labels of the dataset {dataset}."
    if labeller:
        return f"{name} whose concepts were learnt from the labeller {labeller}."
    return f"{name} whose concepts are the text embeddings of their names."
