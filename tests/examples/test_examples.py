import re

import numpy as np
import pytest

from ndgrad.examples import digits, sparse_classifier, word_vectors


def figures(pattern, text):
    return [float(found) for found in re.findall(rf"{pattern} ([\d.]+)", text)]


def test_word_vectors_learn_pythons_manual(capsys):
    word_vectors.main(["--steps", "400", "--words", "uppercase"])
    output = capsys.readouterr().out
    before, after = figures(r"loss \w+:", output)
    assert after < 2.65 < before  # guessing the base rate scores 2.70
    # The text differs between Python's versions.
    assert {"lowercase", "letter"} & set(output.splitlines()[-1].split())


def test_word_vectors_take_any_language_and_refuse_too_little(tmp_path, capsys):
    rng, path = np.random.default_rng(0), tmp_path / "text.txt"
    topics = [["größe", "länge", "höhe"], ["кошка", "собака", "лошадь"]]
    path.write_text(
        " ".join(word for i in range(60) for word in rng.choice(topics[i % 2], 50)), "utf-8"
    )
    word_vectors.main(["--text", str(path), "--steps", "60", "--words", "кошка"])
    assert set(capsys.readouterr().out.splitlines()[-1].split()[1:3]) == {"собака", "лошадь"}
    path.write_text("too short")
    with pytest.raises(SystemExit):
        word_vectors.main(["--text", str(path)])
    assert "cannot train on" in capsys.readouterr().err


def test_the_classifier_tells_code_from_prose(capsys):
    sparse_classifier.main(["--epochs", "2"])
    assert figures("accuracy", capsys.readouterr().out)[-1] > 0.9


def test_the_classifier_reads_a_file_sorted_by_label(tmp_path, capsys):
    rng, path = np.random.default_rng(0), tmp_path / "two.libsvm"
    path.write_text(
        "".join(f"{y} {rng.integers(5) + 3 * y + 3}:1 99:0.5\n" for y in [-1] * 300 + [1] * 300)
    )
    sparse_classifier.main([str(path), "--features", "100"])
    assert figures("accuracy", capsys.readouterr().out)[-1] == 1


def test_digits_reach_97_percent_and_resume_exactly(tmp_path, capsys):
    pytest.importorskip("sklearn")
    digits.main(["--epochs", "7"])
    unbroken = capsys.readouterr().out.splitlines()
    assert figures("accuracy", unbroken[-1])[0] >= 0.97
    saving = ["--checkpoint", str(tmp_path / "saved")]
    digits.main(["--epochs", "1", *saving])
    digits.main(["--epochs", "2", *saving, "--plot", str(tmp_path / "curves.png")])
    assert capsys.readouterr().out.splitlines() == [
        unbroken[0],
        "resuming after epoch 1",
        unbroken[1],
    ]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
