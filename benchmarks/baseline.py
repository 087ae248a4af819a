"""What a competent user would write without igre: timm in eager float32 with a DataLoader.

Usage: baseline.py base|small learn MODEL FOLDER, or baseline.py base|small predict MODEL IMAGE
"""

import sys

import timm
import torch
from joblib import cpu_count
from PIL import Image
from torchvision import datasets, transforms

if __name__ == "__main__":
    size, action, model, data = sys.argv[1:]
    network = timm.create_model(f"vit_{size}_patch14_dinov2.lvd142m", pretrained=True, img_size=224)
    network.eval()
    prepare = transforms.Compose(
        [
            transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"]),
        ]
    )
    with torch.inference_mode():
        if action == "learn":
            folder = datasets.ImageFolder(data, prepare)
            loader = torch.utils.data.DataLoader(folder, batch_size=16, num_workers=cpu_count())
            embeddings = torch.cat([network(images) for images, _ in loader])
            labels = torch.tensor(folder.targets)
            means = torch.stack([embeddings[labels == c].mean(0) for c in labels.unique()])
            torch.save((folder.classes, means), model)
        else:
            classes, means = torch.load(model)
            embedding = network(prepare(Image.open(data).convert("RGB"))[None])
            print(classes[torch.cdist(embedding, means).argmin()])
