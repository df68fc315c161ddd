import json

import pytest

from adajax.data import Features, infer_features, load

TRAIN = "id,label,price,site\n1,ham,1.5,a\n2,spam,2.5,b\n"
SAVED = {
    "format": "table",
    "dimension": 1024,
    "columns": [["id", "drop"], ["label", "label"], ["price", "number"], ["site", "category"]],
    "classes": ["ham", "spam"],
    "bits": 10,
    "date_format": None,
    "hash_version": 1,
}
FEATURES = Features.from_dict(SAVED)


def test_the_saved_form(write):
    features = infer_features(write(TRAIN), bits=10)
    assert json.loads(features.to_json()) == SAVED
    assert {Features.from_json(features.to_json())} == {features}
    assert features.class_values == (0, 1)
    libsvm = infer_features(write("1 0:1\n-1 2:1\n"))
    assert libsvm.to_dict() == {"format": "libsvm", "dimension": 3, "classes": [-1, 1], "first_index": 0}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"hash_version": 2}, "hash version 2; upgrade adajax"),
        ({"dimension": 7}, "does not match"),
        ({"bits": 64}, "bits must be"),
        ({"columns": [["x", "blob"]]}, "the kind of column 'x'"),
        ({"columns": 3}, "not adajax feature settings"),
        ({"colour": "red"}, "not adajax feature settings"),
    ],
)
def test_foreign_settings_are_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        Features.from_dict(SAVED | change)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("site,extra,PRICE,label\nb,x,2.5,SPAM.\n", [1]),
        ("site\tprice\nb\t2.5\n", None),
        ("9,spam,2.5,b\n", [1]),
        ("2.5,b\n", None),
    ],
)
def test_a_new_file_gets_the_same_features(write, assert_same, text, labels):
    X, _ = load(write(TRAIN), bits=10)
    assert_same(load(write(text), features=FEATURES), (X[1], labels))


@pytest.mark.parametrize(("text", "labels"), [("spam,2.5,b\n", [1]), ("9,2.5,b\n", None)])
def test_values_decide_between_columns_of_equal_count(write, assert_same, text, labels):
    X, _ = load(write(TRAIN), bits=10)
    assert_same(load(write(text), features=FEATURES), (X[1], labels))


def test_labels_can_be_ignored(write):
    X, y = load(write("label,price,site\n?,1,a\n,2,b\n"), features=FEATURES, label=False)
    assert (X.shape, y) == ((2, 1024), None)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("label,price\nham,1\n", {}, "lacks the training file's 'site'"),
        ("1,ham,1,a,b,c\n", {}, "has 6 columns, but the training file had 4"),
        ("label,price,site\neggs,1,a\n", {}, "line 2.* 'eggs' is not among the classes"),
        ("1 1:1\n", {}, "is a LIBSVM file, but the features come from a table"),
        (TRAIN, {"bits": 12}, "features= already fixes bits"),
        (TRAIN, {"label": "site"}, "features= already fixes label"),
        (TRAIN, {"drop": ["site"]}, "features= already fixes drop"),
    ],
)
def test_a_new_file_that_does_not_fit(write, text, options, cause):
    with pytest.raises(ValueError, match=cause):
        load(write(text), features=FEATURES, **options)
