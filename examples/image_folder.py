"""Teach a pretrained net your own pictures, then ask it about new ones.

python examples/image_folder.py train photos     # photos/cat/1.jpg, photos/dog/2.png, ...
python examples/image_folder.py predict new.jpg
"""

import argparse
import dataclasses
import sys
from pathlib import Path

import tinynet
from tinynet import explain, gluon, nd
from tinynet.gluon.data.vision import ImageFolderDataset, transforms
from tinynet.gluon.model_zoo import vision

HELD_OUT, BATCH = 0.2, 32
HEAD_RATE, PATIENCE = 1e-3, 10
TUNING_RATE, SCRATCH_RATE, SCRATCH_EPOCHS = 2e-4, 2e-3, 20


def decoded_side(preprocessing):
    """Large photos are shrunk to this as they are decoded, which is quicker than resizing them."""
    return int(preprocessing.size / preprocessing.crop)


def head_epochs(examples):
    """Few pictures need more epochs, to make enough steps."""
    return max(15, 750 * BATCH // max(examples, BATCH))


def make_net(args, classes):
    net = vision.get_model(args.net, not args.scratch, classes, root=args.weights)
    if args.scratch:
        net.initialize(tinynet.init.MSRAPrelu())
    if args.size:
        net.preprocessing = dataclasses.replace(net.preprocessing, size=args.size)
    return net


def train_head(net, pictures, held_out, args):
    """The trunk stays as it is, so it need see each picture, and its mirror image, only once."""
    plain = net.preprocessing.transform()

    def features(data, mirror):
        found, labels = [], []
        for x, y in gluon.data.DataLoader(data.transform_first(plain), BATCH):
            for view in [x, x.flip(3)] if mirror else [x]:
                found.append(net.features(view))
                labels.append(y)
        return nd.concat(*found, dim=0), nd.concat(*labels, dim=0)

    train, validation = features(pictures, args.mirror), features(held_out, False)
    options = {"batch_size": BATCH, "validation": validation, "early_stopping": PATIENCE}
    options |= {"optimizer_params": {"learning_rate": HEAD_RATE}, "schedule": "cosine"}
    tinynet.fit(net.output, train, epochs=head_epochs(len(train[0])), progress=False, **options)
    return net.output(validation[0])


def train_all(net, pictures, held_out, args):
    """Every layer learns, from a new crop of each picture in each epoch."""
    steps = net.preprocessing.transform(augment=True)
    if not args.mirror:
        kept = [step for step in steps if not isinstance(step, transforms.RandomFlipLeftRight)]
        steps = transforms.Compose(kept)
    train = pictures.transform_first(steps)
    validation = held_out.transform_first(net.preprocessing.transform())
    rate = SCRATCH_RATE if args.scratch else TUNING_RATE
    options = {"batch_size": BATCH, "validation": validation, "early_stopping": PATIENCE}
    options |= {"optimizer_params": {"learning_rate": rate}, "schedule": "cosine"}
    tinynet.fit(net, train, epochs=args.finetune or SCRATCH_EPOCHS, **options)
    return tinynet.predict(net, validation, BATCH)


def learn(args):
    """From the folder to the saved model. Returns the held-out pictures and their scores."""
    tinynet.random.seed(args.seed)
    if Path(args.model).suffix != ".safetensors" or not Path(args.model).parent.is_dir():
        raise ValueError(f"--model must end in .safetensors, in a folder that exists: {args.model}")
    classes = ImageFolderDataset(args.folder).synsets
    if len(classes) < 2:
        raise ValueError(f"{args.folder} needs a folder for each class, and has only {classes[0]}")
    net = make_net(args, len(classes))
    folder = ImageFolderDataset(args.folder, short_side=decoded_side(net.preprocessing))
    pictures, held_out = tinynet.split(folder, HELD_OUT)
    print(f"learning {len(classes)} classes from {len(pictures)} pictures", flush=True)
    if not args.scratch:
        scores = train_head(net, pictures, held_out, args)
    if args.scratch or args.finetune:
        scores = train_all(net, pictures, held_out, args)
    preprocessing = dataclasses.asdict(net.preprocessing)
    notes = {"net": args.net, "classes": classes, "preprocessing": preprocessing}
    net.save_parameters(args.model, metadata=notes)
    return held_out, scores


def train(args):
    held_out, scores = learn(args)
    confusion = explain.confusion_matrix(scores, held_out)
    counts, lines = confusion.counts, ["precision  recall  pictures  class"]
    for i, name in enumerate(held_out.synsets):
        right, guessed, count = counts[i, i], counts[:, i].sum(), counts[i].sum()
        shares = [f"{right / total:.3f}" if total else "-" for total in (guessed, count)]
        lines.append(f"{shares[0]:>9} {shares[1]:>7} {count:9}  {name}")
    lines.append(
        f"accuracy on {len(held_out)} held-out pictures {counts.trace() / len(scores):.4f}"
    )

    args.report.mkdir(parents=True, exist_ok=True)
    confusion.savefig(args.report / "confusion.png")
    explain.worst_mistakes(scores, held_out).savefig(args.report / "mistakes.png")
    (args.report / "classes.txt").write_text("\n".join(lines) + "\n", "utf-8")
    print(f"saved {args.model}, and a report in {args.report}", *lines, sep="\n")


def load(model):
    """The net with its preprocessing, and the class names, all from the one file."""
    notes = tinynet.formats.load_metadata(model)
    if not notes.keys() >= {"net", "classes", "preprocessing"}:
        raise ValueError(f"{model} has no class names: it is not a model that `train` saved")
    net = vision.get_model(notes["net"], classes=len(notes["classes"]))
    net.load_parameters(model)
    net.preprocessing = vision.Preprocessing(**notes["preprocessing"])
    return net, notes["classes"]


def predict(args):
    net, classes = load(args.model)
    for file in args.files:
        picture = tinynet.image.imread(file, short_side=decoded_side(net.preprocessing))
        chances = net(net.preprocessing.transform()(picture)[None]).softmax()[0].tolist()
        likeliest = sorted(zip(chances, classes), reverse=True)[:3]
        print(f"{file}:", ", ".join(f"{name} {chance:.3f}" for chance, name in likeliest))


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
commands = parser.add_subparsers(required=True, dest="command")
training = commands.add_parser("train", help="learn from a folder that has a folder per class")
option = training.add_argument
option("folder")
option("--net", default="mobilenetv3_small_100", help="a name in docs/pretrained.md")
option("--weights", help="a folder with its pretrained weights, in place of a download")
option("--size", type=int, help="the side to scale pictures to; by default the net's own")
option("--finetune", type=int, default=0, metavar="EPOCHS", help="then train every layer too")
option("--scratch", action="store_true", help="start from random weights, and train every layer")
option("--no-mirror", dest="mirror", action="store_false", help="where left and right matter")
option("--report", type=Path, default="report", help="a folder for the report")
option("--seed", type=int, default=0)
predicting = commands.add_parser("predict", help="print the likeliest classes of pictures")
predicting.add_argument("files", nargs="+")
for command in training, predicting:
    command.add_argument("--model", default="classifier.safetensors")

if __name__ == "__main__":
    arguments = parser.parse_args()
    try:
        (train if arguments.command == "train" else predict)(arguments)
    except (OSError, ValueError, ModuleNotFoundError) as error:
        sys.exit(f"error: {error}")
