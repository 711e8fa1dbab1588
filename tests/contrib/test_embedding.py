"""Files of word vectors, as people save them."""

import pytest

import ndgrad as mx
from ndgrad.contrib.text import embedding


def read(tmp_path, text, **options):
    (tmp_path / "a.vec").write_bytes(text.encode())
    found = embedding.CustomEmbedding(tmp_path / "a.vec", **options)
    return dict(zip(found.idx_to_token, found.idx_to_vec.asnumpy().tolist(), strict=True))


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ("café 1 2.5\n2010 3 4", " "),
        ("\ufeff2 2\r\ncafé 1 2.5 \r\n\r\n2010 3 4 \r\n", " "),
        ("\n2 2\ncafé\t1\t2.5\n2010\t3\t4\n", "\t"),
    ],
)
def test_forms_of_one_file_agree(tmp_path, text, delimiter):
    found = read(tmp_path, text, elem_delim=delimiter)
    assert found == {"<unk>": [0, 0], "café": [1, 2.5], "2010": [3, 4]}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a 1 1e39", {}, "line 1: '1e39' does not fit float32"),
        ("a 1 1_0", {}, "line 1: '1_0' is not a number"),
        ("a 1 2\nb 1", {}, "line 2: it has 1 numbers, but earlier lines have 2"),
        ("a 1 2", {"encoding": "utf-9"}, "unknown encoding"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, text, options, cause):
    with pytest.raises(mx.MXNetError, match=rf"a\.vec: {cause}"):
        read(tmp_path, text, **options)


def test_a_file_that_lost_lines_earns_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="has 1 vectors of 2 numbers, but .* promises 1 of 9"):
        assert read(tmp_path, "1 9\na 1 2\n")["a"] == [1, 2]
    with pytest.warns(UserWarning, match="has 1 vectors of 2 numbers, but .* promises 3 of 2"):
        assert read(tmp_path, "3 2\na 1 2\n")["a"] == [1, 2]
