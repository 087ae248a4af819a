"""Backbones: preprocessing, the runners, devices, and training from scratch."""

import pickle
import weakref

import numpy as np
import onnxruntime
import pytest
from helpers import photo
from onnx import numpy_helper
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images
from sklearn.preprocessing import normalize

import igre
from igre.backbones import store
from igre.backbones.embedder import Embedder, open_backbone
from igre.backbones.graphs import built_in_graph
from igre.backbones.onnx_runner import OnnxRunner
from igre.backbones.spec import BackboneSpec
from igre.data.dataset import Images
from igre.data.images import read_pixels
from igre.data.sources import Reading, read_labelled
from igre.system import devices
from igre.system.devices import choose_device, usable_cores
from igre.types import silent

timm = pytest.importorskip("timm", reason="needs the torch extra")
torch = pytest.importorskip("torch")
network = pytest.importorskip("igre.backbones.torch.network")
conversion = pytest.importorskip("igre.backbones.torch.conversion")
training = pytest.importorskip("igre.backbones.torch.training")
catalogue = pytest.importorskip("igre.backbones.torch.catalogue")

PHOTOS = [photo(colour, seed) for colour in ("red", "blue") for seed in range(3)]


def embed(spec, photos=PHOTOS, **options):
    return open_backbone(spec, **{"device": "cpu"} | options).embed(Images(photos)).values


def drawing(seed):
    """Strokes on a plain background, which is the hardest kind of picture to round."""
    picture = Image.new("RGB", (100, 100), "white")
    points = np.random.default_rng(seed).integers(15, 85, 8).tolist()
    ImageDraw.Draw(picture).line(points, "black", 2)
    return picture


def in_pytorch(spec, pixels, half=False):
    module = network.Network(spec, store.config_of(spec), store.weights_of(spec))
    return network.TorchRunner(module, "cpu", half)(list(pixels))


def resized(photos, size):
    return np.stack([one.resize((size, size), Image.Resampling.BICUBIC) for one in photos])


def test_embeddings_equal_those_of_plain_timm(tiny):
    pixels = resized(PHOTOS, 32)
    plain = timm.create_model(f"local-dir:{tiny}", pretrained=True, img_size=32).eval()
    expected = plain(torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1).detach().numpy()
    spec = store.find(str(tiny))
    np.testing.assert_allclose(embed(spec, precision="float32"), expected, atol=1e-4)
    np.testing.assert_allclose(in_pytorch(spec, pixels), expected, atol=1e-4)
    for rounded in (embed(spec, precision="int8"), in_pytorch(spec, pixels, half=True)):
        assert 1e-4 < np.abs(rounded - expected).max() < 0.2


@pytest.mark.parametrize(
    ("name", "size", "width", "early_width"),
    [
        ("base", "base", 2304, 1536),
        ("small", "small", 1152, 768),
        ("vit_small_patch14_dinov2.lvd142m", "small", 384, 0),
    ],
)
def test_a_built_in_backbone_equals_timm(name, size, width, early_width):
    spec, photos = store.find(name), [Image.fromarray(x) for x in load_sample_images().images]
    photos.append(drawing(0))
    plain = timm.create_model(
        f"vit_{size}_patch14_dinov2.lvd142m",
        pretrained=True,
        pretrained_cfg_overlay={"file": store.weights_of(spec)},
        img_size=224,
    ).eval()
    seen = []
    for number in (4, 8):
        plain.blocks[number - 1].register_forward_hook(lambda _, __, tokens: seen.append(tokens))
    pixels = resized(photos, 224)
    mean, std = (torch.tensor(plain.pretrained_cfg[key]) for key in ("mean", "std"))
    with torch.no_grad():
        expected = plain(((torch.tensor(pixels) / 255 - mean) / std).permute(0, 3, 1, 2))
        if early_width:
            parts = [expected, *(plain.norm(tokens)[:, 1:].mean(dim=1) for tokens in seen)]
            expected = torch.cat([part / part.norm(dim=1, keepdim=True) for part in parts], dim=1)
    expected = expected.numpy()
    assert (expected.shape[1], BackboneSpec(name).early_width) == (width, early_width)
    tolerance = 1e-4 * np.abs(expected).max()
    np.testing.assert_allclose(in_pytorch(spec, pixels), expected, atol=tolerance)
    exact = onnxruntime.InferenceSession(built_in_graph(spec, False, silent).SerializeToString())
    (first,) = exact.run(None, {"pixels": pixels[:1]})
    np.testing.assert_allclose(first, expected[:1], atol=tolerance)
    rounded = embed(spec, photos)
    ours, theirs = (normalize(x.reshape(-1, width - early_width)) for x in (rounded, expected))
    cosines = (ours * theirs).sum(axis=1)
    assert (0.992 if early_width else 0.85) < cosines.min() < 0.99999
    assert (embed(spec, photos[2:]) == rounded[2:]).all()  # alone, it runs on every core


def test_the_backbone_of_version_1_keeps_the_errors_that_its_models_were_taught(tmp_path):
    spec, drawings = store.find("vit_small_patch14_dinov2.lvd142m"), list(map(drawing, range(6)))
    module = network.Network(spec, store.config_of(spec), store.weights_of(spec))
    exported, rounded = tmp_path / "float32.onnx", tmp_path / "int8.onnx"
    assert conversion.write_float32(spec, module, exported) is None
    assert conversion.write_int8(spec, exported, rounded, ["MatMul"]) is None
    pixels = list(resized(drawings, 224))
    exact, theirs = (OnnxRunner(lambda x=x: x)(pixels).mean(axis=0) for x in (exported, rounded))
    ours = embed(spec, drawings).mean(axis=0)
    assert np.linalg.norm(ours - theirs) < np.linalg.norm(exact - theirs) / 2


def test_no_pair_of_int8_products_overflows_on_a_processor_without_vnni():
    graph = built_in_graph(store.find("small"), True, silent).graph
    matrices = {node.input[1] for node in graph.node if node.op_type == "MatMulInteger"}
    assert len(matrices) == 12 * 6
    for tensor in graph.initializer:
        if tensor.name in matrices:
            pairs = numpy_helper.to_array(tensor).reshape(-1, 2, tensor.dims[1]).astype(int)
            for side in (pairs, -pairs):
                assert 255 * side.clip(0).sum(axis=1).max() < 2**15


def test_only_a_lone_image_takes_every_core(own_cache, monkeypatch):
    threads, session = [], onnxruntime.InferenceSession

    def watched(path, options, providers):
        threads.append(options.intra_op_num_threads)
        return session(path, options, providers)

    embedder = open_backbone(store.find("small"), "cpu")
    monkeypatch.setattr(onnxruntime, "InferenceSession", watched)
    monkeypatch.setattr("igre.backbones.onnx_runner.usable_cores", lambda: 5)
    together = embedder.embed(Images(PHOTOS[:2])).values
    assert threads == [1]
    assert (embedder.embed(Images(PHOTOS[:1])).values == together[:1]).all()
    assert threads == [1, 5]


def test_a_gpu_that_is_counted_but_cannot_run_is_passed_over(monkeypatch):
    def too_old(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", too_old)
    assert choose_device("auto") == "cpu"
    with pytest.raises(igre.SettingsError, match=r"too old.*--device cpu"):
        choose_device("cuda")
    monkeypatch.setattr(torch, "ones", lambda *shape, device: torch.zeros(shape))
    assert choose_device("auto") == "cuda:0"


@pytest.mark.parametrize(("name", "size"), [("halonet26t", 256), ("test_resnet", 224)])
def test_a_timm_model_keeps_its_own_size_only_if_it_cannot_run_at_224(name, size):
    assert catalogue.look_up(name)[2]["pretrained_cfg"]["input_size"][-1] == size


def test_a_size_that_an_architecture_cannot_take_is_named(run, photos, tmp_path):
    command = ["train-backbone", photos, "-o", tmp_path / "net", "--architecture", "halonet26t"]
    assert "cannot run at 224 px" in run(*command, status=1).err
    assert not (tmp_path / "net").exists()


def test_an_embedding_does_not_depend_on_its_batch(tiny):
    spec = store.find(str(tiny))
    assert (embed(spec)[2] == embed(spec, PHOTOS[2:3])[0]).all()


def test_a_model_that_has_run_its_backbone_can_go_to_another_process(tiny, photos):
    model = igre.Classifier(tiny)
    model.learn(photos)
    assert pickle.loads(pickle.dumps(model)).predict(PHOTOS) == model.predict(PHOTOS)


@pytest.mark.skipif(choose_device() == "cpu", reason="needs a GPU")
def test_a_gpu_gives_the_same_embeddings(tiny):
    spec = store.find(str(tiny))
    np.testing.assert_allclose(
        embed(spec, device="auto"), embed(spec, precision="float32"), atol=0.05
    )


@pytest.mark.parametrize("batch_size", [1, 4])
def test_streaming_holds_a_bounded_number_of_images(tiny, batch_size):
    decoded, alive = [], []

    def decode(source):
        decoded.append(weakref.ref(pixels := read_pixels(source, 8)))
        return pixels

    def run(batch):
        alive.append(sum(one() is not None for one in decoded))
        return np.stack(batch).mean(axis=(1, 2))

    count = 40 * max(usable_cores(), batch_size)
    result = Embedder(store.find(str(tiny)), decode, run, batch_size).embed(
        Images([*PHOTOS[:1] * count, b"junk"])
    )
    assert len(result.values) == count and result.unreadable[0].input == f"#{count}"
    assert max(alive) < count / 8


def test_training_resumes_exactly_and_gives_a_backbone(run, photos, tmp_path):
    (images,) = read_labelled(photos, None, Reading())
    settings = training.TrainingSettings(
        "test_resnet", 32, epochs=4, batch_size=12, learning_rate=0.01, restart=2
    )
    whole = training.train_backbone(images, tmp_path / "whole", settings, "cpu")
    assert whole.losses[-1] < whole.losses[0]

    def interrupt(stage, done, total):
        if stage.startswith("Training") and done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train_backbone(images, tmp_path / "parts", settings, "cpu", interrupt)
    command = [
        "train-backbone",
        photos,
        "-o",
        tmp_path / "parts",
        "--architecture",
        "test_resnet",
        "--device",
        "cpu",
    ]
    command += ["--size", 32, "--epochs", 4, "--batch-size", 12, "--restart", 2]
    assert "other learning_rate" in run(*command, status=1).err
    assert "resumed after epoch 2" in run(*command, "--learning-rate", 0.01).out
    assert store.find(str(tmp_path / "parts")).digest == store.find(str(tmp_path / "whole")).digest
    run("learn", tmp_path / "model.igre", photos, "--backbone", tmp_path / "parts")
    assert "earlier weights" in run(*command, "--learning-rate", 0.01, "--epochs", 5).err
    (earlier,) = (tmp_path / "parts").glob("earlier-*")
    assert (
        run(
            "evaluate", tmp_path / "model.igre", photos, "--backbone", earlier, "--format", "json"
        ).json["accuracy"]
        == 1
    )
