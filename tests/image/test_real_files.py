"""The picture readers, on files as cameras, editors and operating systems leave them."""

import numpy as np
import pytest
from PIL import Image

import ndgrad as mx
from ndgrad.gluon.data import vision

COLOUR = 200, 100, 50
PLAIN = Image.new("RGB", (24, 16), COLOUR)


def by_imread(path, **options):
    return mx.image.imread(path, **options).asnumpy()


def by_folder(path, **options):
    ((image, _),) = vision.ImageFolderDataset(path.parents[1], **options)
    return image.asnumpy()


def by_list(path, **options):
    listing = path.parents[2] / "excel.lst"
    listing.write_bytes(f"\ufeff0\t1\tcat/{path.name}\r\n".encode())
    source = {"path_imglist": listing, "path_root": path.parents[1]}
    batches = mx.image.ImageIter(1, (3, 16, 24), aug_list=[], **source, **options)
    return batches.imdecode(batches.next_sample()[1]).asnumpy()


each_reader = pytest.mark.parametrize("read", [by_imread, by_folder, by_list])


@pytest.fixture
def cats(tmp_path):
    (tmp_path / "pets/cat").mkdir(parents=True)
    return tmp_path / "pets/cat"


@each_reader
@pytest.mark.parametrize(
    ("name", "picture", "wanted"),
    [
        ("IMG_0001.JPG", PLAIN, COLOUR),
        ("for print.jpeg", PLAIN.convert("CMYK"), COLOUR),
        ("palette.PNG", PLAIN.quantize(), COLOUR),
        ("grey and clear.png", Image.new("LA", (24, 16), (90, 128)), (90,) * 3),
        ("clear palette.png", Image.new("RGBA", (24, 16), (*COLOUR, 128)).quantize(), COLOUR),
        ("clear.png", Image.new("RGBA", (24, 16), (*COLOUR, 128)), COLOUR),
        ("16 bits.png", Image.fromarray(np.full((16, 24), 0x8040, np.uint16)), (128,) * 3),
    ],
)
def test_every_kind_of_picture_gives_its_colour(cats, read, name, picture, wanted):
    picture.save(cats / name)
    np.testing.assert_allclose(read(cats / name), np.broadcast_to(wanted, (16, 24, 3)), atol=2)


@each_reader
@pytest.mark.parametrize(("mode", "kind"), [("RGB", "JPEG"), ("CMYK", "JPEG"), ("RGB", "WEBP")])
def test_a_picture_from_the_web_is_read_by_its_content(cats, read, mode, kind):
    PLAIN.convert(mode).save(path := cats / "saved.jpg", kind, progressive=True, quality=95)
    np.testing.assert_allclose(read(path), np.asarray(PLAIN), atol=3)


@each_reader
@pytest.mark.parametrize("name", ["torn.jpg", "torn.png", "progressive.jpg"])
@pytest.mark.parametrize(("share", "cause"), [(0, "not an image"), (0.7, "truncated")])
def test_a_broken_download_is_named(cats, read, name, share, cause):
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save(cats / name, progressive=name == "progressive.jpg")
    content = (cats / name).read_bytes()
    (cats / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(mx.MXNetError, match=f"{name}: .*{cause}"):
        read(cats / name)


@each_reader
def test_a_photograph_on_its_side_is_turned_or_reported(cats, read):
    exif = Image.Exif()
    exif[274] = 6  # a quarter turn clockwise puts it upright
    picture = PLAIN.copy()
    picture.paste(0, (0, 0, 8, 8))
    picture.save(path := cats / "phone.jpg", exif=exif)
    stored = read(path, upright=False)
    np.testing.assert_array_equal(read(path, upright=True), np.rot90(stored, -1))
    with pytest.warns(match=r"phone\.jpg: .*EXIF orientation"):
        np.testing.assert_array_equal(read(path), stored)
    assert stored.shape == (16, 24, 3)


def test_damaged_exif_data_do_not_stop_a_picture(cats):
    PLAIN.save(cats / "edited.jpg", exif=b"Exif\0\0no TIFF header", dpi=(72, 72))
    assert by_imread(cats / "edited.jpg").shape == (16, 24, 3)


def test_hidden_files_and_folders_are_neither_samples_nor_classes(cats):
    PLAIN.save(cats / "a.jpg")
    for stray in (cats / ".DS_Store", cats / "._a.jpg", cats.parent / ".DS_Store"):
        stray.write_bytes(b"\0\5\x16\7")
    assert vision.ImageFolderDataset(cats.parent).items == [(str(cats / "a.jpg"), 0)]
    for folder in (".ipynb_checkpoints", "__MACOSX/cat", "cat/album.jpg"):
        (cats.parent / folder).mkdir(parents=True)
    with pytest.warns(UserWarning) as caught:
        pets = vision.ImageFolderDataset(cats.parent)
    assert (pets.synsets, pets.items) == (["cat"], [(str(cats / "a.jpg"), 0)])
    for warning, name in zip(caught, (".ipynb_checkpoints", "__MACOSX", "album.jpg"), strict=True):
        assert name in str(warning.message)


@pytest.mark.parametrize("unused", [{"imglist": [[0, "b.jpg"]]}, {"path_imgidx": "a.idx"}])
def test_a_source_that_is_not_read_is_reported(tmp_path, unused):
    (tmp_path / "a.lst").write_text("0\t1\ta.jpg\n")
    with pytest.warns(match=f"{next(iter(unused))} has no effect"):
        mx.image.ImageIter(1, (3, 8, 8), path_imglist=tmp_path / "a.lst", **unused)
