"""What the recorded cases cannot show: random augmentation, errors, lists, and packed folders."""

import colorsys
import gc
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx
from ndgrad.gluon.data import vision
from ndgrad.image.packing import pack_folder
from ndgrad.io.image_lists import read_list
from ndgrad.operator.image.adjustments import shifted_hls
from tests.image import cases

SHAPE = {"data_shape": (3, 6, 8), "batch_size": 3}


@pytest.fixture
def paths(tmp_path):
    return cases.records(mx, tmp_path, ["rgb.png"] * 7)


def epoch(batches):
    found = list(batches)
    batches.reset()
    return [
        np.concatenate([getattr(b, part)[0].asnumpy() for b in found]) for part in ("data", "label")
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"rand_crop": True},
        {"rand_mirror": True},
        {"random_resized_crop": True, "min_random_area": 0.3, "max_aspect_ratio": 0.2},
        {"max_rotate_angle": 20, "inter_method": 10},
        {"rotate_list": "0,90"},
        {"rotate_list": [0, 90]},
        {"max_shear_ratio": 0.3},
        {"min_crop_size": 5, "max_crop_size": 9},
        *({name: 0.4} for name in ("brightness", "contrast", "saturation", "pca_noise")),
        *({name: 30} for name in ("random_h", "random_s", "random_l", "max_random_illumination")),
        {"max_random_contrast": 0.3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_augmentation_varies_and_follows_its_seed_alone(paths, options):
    def images(**more):
        return epoch(mx.io.ImageRecordIter(**paths, **SHAPE, **options, **more))[0]

    first = images()
    assert len({image.tobytes() for image in first}) > 1
    np.testing.assert_array_equal(images(preprocess_threads=1, prefetch_buffer=1), first)
    assert not np.array_equal(images(seed_aug=5), first)


def test_each_pass_has_every_record_in_a_new_order(paths):
    batches = mx.io.ImageRecordIter(**paths, **SHAPE, shuffle=True, round_batch=False)
    next(batches)
    batches.reset()
    (images, first), (_, second) = epoch(batches), epoch(batches)
    assert sorted(first[:7]) == sorted(second[:7]) == list(range(7))
    assert first.tolist() != second.tolist() and not images[7:].any()


def test_a_mean_image_is_made_once_and_subtracted(paths, tmp_path):
    for _ in range(2):
        images, _ = epoch(mx.io.ImageRecordIter(**paths, **SHAPE, mean_img=tmp_path / "mean"))
        assert not images.any() and mx.nd.load(tmp_path / "mean")["mean_img"].shape == (3, 6, 8)


def test_options_may_be_text_and_unknown_ones_earn_a_warning(paths):
    with pytest.warns(match="no option colour"):
        batches = mx.io.ImageRecordIter(**paths, data_shape="(1,6,8)", batch_size="2", colour=1)
    assert next(batches).data[0].shape == (2, 1, 6, 8)
    with pytest.raises(mx.MXNetError, match="byte 0: it has 1 labels, but label_width is 2"):
        mx.io.ImageRecordIter(**paths, **SHAPE, label_width=2)


@pytest.mark.parametrize("kind", [mx.io.ImageRecordIter, mx.image.ImageIter])
def test_a_damaged_image_is_reported_with_its_position(paths, kind):
    path = Path(paths["path_imgrec"])
    content, size = bytearray(path.read_bytes()), path.stat().st_size // 7
    content[4 * size + 32 : 4 * size + 40] = bytes(8)
    path.write_bytes(content)
    batches = kind(**paths, **SHAPE)
    next(batches)
    with pytest.raises(mx.MXNetError, match=rf"a\.rec, record at byte {4 * size}: it is not an"):
        next(batches)


def test_threads_end_with_their_iterator(paths):
    before = set(threading.enumerate())
    batches = mx.io.PrefetchingIter(mx.io.ImageRecordIter(**paths, **SHAPE))
    assert [batch.pad for batch in batches] == [0, 0, 2]
    started = {t for t in set(threading.enumerate()) - before if t.name.startswith("ndgrad-")}
    del batches
    gc.collect()
    for thread in started:
        thread.join(10)
    assert started and not any(thread.is_alive() for thread in started)


def test_hls_shifts_agree_with_the_standard_library():
    pixels = cases.picture(mx, "uint8").asnumpy().reshape(-1, 3)
    shifted = np.array([colorsys.rgb_to_hls(*each / 255) for each in pixels]) + np.array(
        [0.2, 0.1, -0.1]
    )
    wanted = [colorsys.hls_to_rgb(h % 1, *np.clip(rest, 0, 1)) for h, *rest in shifted]
    np.testing.assert_allclose(
        shifted_hls(pixels, 36, 25.5, -25.5), np.array(wanted) * 255, 0, 0.51
    )


def test_boxes_follow_their_object_through_crops_pads_and_mirrors(tmp_path):
    pixels = np.zeros((60, 80, 3), np.uint8)
    pixels[12:42, 8:40] = 255
    with mx.recordio.MXRecordIO(tmp_path / "a.rec", "w") as writer:
        for _ in range(30):
            writer.write(mx.recordio.pack_img((0, cases.BOXES[0][:7], 0, 0), pixels, 1, ".png"))
    shared = {"path_imgrec": tmp_path / "a.rec", "data_shape": (3, 50, 50), "batch_size": 30}
    chances = {"rand_crop_prob": 0.7, "rand_pad_prob": 0.5, "rand_mirror_prob": 0.5}
    batches = mx.io.ImageDetRecordIter(**shared, **chances, max_pad_scale=2, min_crop_scales=0.4)
    images, labels = epoch(batches)
    for image, box in zip(images, labels[:, 7:], strict=True):
        rows, columns = np.nonzero(image[0] > 190)
        found = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        np.testing.assert_allclose(found, box * 50, atol=2)
    assert len(np.unique(labels[:, 7])) > 10
    drawn = next(mx.image.ImageDetIter(**shared).draw_next((1, 2, 3), id2labels={0: "box"}))
    assert drawn[10, 5:25].tolist() == [[1, 2, 3]] * 20


@pytest.mark.parametrize(
    "text",
    [
        "0\t1.5\ta b.jpg\n7\t2\tc.jpg",
        "\ufeffid\tlabel\tpath\r\n0\t1.5\ta b.jpg\r\n\r\n7\t2\tc.jpg\t\r\n",
        '# made today\n"id","label","path"\n0,1.5,"a b.jpg"\n7, 2, c.jpg\n',
        "My pictures\n0.0;1.5;a b.jpg\n7.0;2;c.jpg\n",
    ],
)
def test_lists_read_as_people_save_them(tmp_path, text):
    (tmp_path / "a.lst").write_bytes(text.encode())
    found = {k: (x.labels.tolist(), x.path) for k, x in read_list("", tmp_path / "a.lst").items()}
    assert found == {0: ([1.5], "a b.jpg"), 7: ([2], "c.jpg")}


@pytest.mark.parametrize("line", ["1\tc.jpg", "0\t1\tc.jpg", "1\t1,5\tc.jpg", "1 1 c d.jpg"])
def test_a_bad_line_of_a_list_is_named(tmp_path, line):
    (tmp_path / "a.lst").write_text(f"0\t1\ta.jpg\n{line}\n")
    with pytest.raises(mx.MXNetError, match=r"a\.lst, line 2"):
        read_list("", tmp_path / "a.lst")


@pytest.fixture
def folder(tmp_path):
    for kind, names in {"cat": ["exif.jpg", "rgb.jpg"], "dog": ["pal.png"]}.items():
        (tmp_path / "pets" / kind).mkdir(parents=True)
        for name in names:
            shutil.copy(cases.PICTURES / name, tmp_path / "pets" / kind)
    return tmp_path / "pets"


def test_a_packed_folder_holds_what_the_folder_does(folder, tmp_path):
    command = [sys.executable, "-m", "ndgrad", "pack", folder, tmp_path / "all"]
    printed = subprocess.check_output(command, text=True, cwd=Path(mx.__file__).parents[1])
    assert printed == "0\tcat\n1\tdog\npacked 3 images\n"
    loose, packed = (
        vision.ImageFolderDataset(folder, upright=False),
        vision.ImageRecordDataset(tmp_path / "all.rec"),
    )
    assert loose.synsets == ["cat", "dog"] and packed[0][0].shape == (14, 10, 3)
    assert all(mx.test_utils.same(loose[i][0], packed[i][0]) for i in (1, 2))
    assert [label for _, label in loose] == [label for _, label in packed] == [0, 0, 1]
    pack_folder(folder, tmp_path / "small", tmp_path / "all.lst", resize=5, shuffle=True)
    small = vision.ImageRecordDataset(tmp_path / "small.rec", flag=0)
    assert sorted((*x.shape, y) for x, y in small) == [(5, 7, 1, 0), (5, 7, 1, 1), (7, 5, 1, 0)]


def test_packing_a_damaged_image_changes_no_file(folder, tmp_path):
    pack_folder(folder, tmp_path / "all")
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    (folder / "dog/torn.jpg").write_bytes((cases.PICTURES / "rgb.jpg").read_bytes()[:-30])
    with pytest.raises(mx.MXNetError, match=r"torn\.jpg"):
        pack_folder(folder, tmp_path / "all")
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before
