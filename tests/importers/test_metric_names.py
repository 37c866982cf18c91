"""The vocabulary that the importers, the callbacks and the Recorder share."""

import pytest

from advisor.data.metrics import is_held_out, is_training, is_validation, pick_loss, pick_score


@pytest.mark.parametrize(
    ("names", "score"),
    [
        ("val_precision val_f1", "val_f1"),
        ("val_MulticlassRecall val_MulticlassF1Score", "val_MulticlassF1Score"),
        ("val_top5 val_top1", "val_top1"),
        ("val_acc5 val_acc1", "val_acc1"),
        ("valTop5Accuracy valAccuracy", "valAccuracy"),
        ("val_top_k_categorical_accuracy val_accuracy", "val_accuracy"),
        ("val_loss val_constraint_acc", "val_constraint_acc"),
        ("val_recall val_average_precision", "val_average_precision"),
        ("train_acc acc val_acc", "val_acc"),
        ("test_acc val/acc_best val/acc", "val/acc"),
        ("val_precision val_gain", "val_precision"),
        ("eval_loss eval_mean_token_accuracy", None),
        ("train_acc val_loss", None),
    ],
)
def test_the_score_does_not_depend_on_the_order_of_logging(names, score):
    assert pick_score(names.split()) == pick_score(names.split()[::-1]) == score


def test_of_equally_good_scores_the_first_is_taken():
    assert pick_score(["val_f1", "val_acc"]) == "val_f1"


@pytest.mark.parametrize(
    ("names", "loss"),
    [
        ("loss train_loss val/loss", "val/loss"),
        ("val_kl_loss val_loss", "val_loss"),
        ("val_loss_step val_loss_epoch", "val_loss_epoch"),
        ("val_loss/dataloader_idx_1 val_loss/dataloader_idx_0", "val_loss/dataloader_idx_0"),
        ("train_nll val_nll test_nll val_acc", "val_nll"),
        ("val_constraint_loss", "val_constraint_loss"),
        ("val_kl_loss val_recon_loss", None),
        ("train_loss val_acc", None),
    ],
)
def test_the_loss_is_the_plain_one_or_the_only_one(names, loss):
    assert pick_loss(names.split()) == pick_loss(names.split()[::-1]) == loss


@pytest.mark.parametrize(
    ("name", "training", "validation", "held_out"),
    [
        *((name, True, False, False) for name in ("train_loss", "Loss/train", "trainLoss", "tr_acc")),
        *(
            (name, False, True, True)
            for name in ("val_constraint_acc", "eval/loss", "valloss", "dev_bleu_tr")
        ),
        ("test_loss", False, False, True),
        *((name, False, False, False) for name in ("value_loss", "interval", "latest", "strain")),
    ],
)
def test_a_split_is_known_by_a_whole_word(name, training, validation, held_out):
    assert (is_training(name), is_validation(name), is_held_out(name)) == (training, validation, held_out)
