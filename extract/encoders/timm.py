"""`timm:NAME`: one of timm's image models."""

from torch import Tensor, nn

from data.errors import UsageError, nearest_hint
from data.support.extras import import_extra
from extract.encoders.checkpoints import fingerprint, hub_file, read_tensors
from extract.encoders.choice import Choice
from extract.encoders.modules import ModuleEncoder, as_map


class TimmModel(ModuleEncoder):
    takes_model = True

    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        timm = import_extra("timm", "timm")
        # Only its own list: `create_model` would also take a repository or a folder.
        names = {*timm.list_models(), *timm.list_models(include_tags=True)}
        if choice.model not in names:
            hint = nearest_hint(choice.model, names)
            raise UsageError(f"timm has no model '{choice.model}'. {hint}")
        published = timm.models.get_pretrained_cfg(choice.model)
        if not (path := choice.path):
            if not published.hf_hub_id:
                raise UsageError(f"timm's hub has no weights for {choice.model}. Pass --weights.")
            path = self.weights_path = hub_file(published.hf_hub_id, choice.revision)
            self.revision = path.parent.name
        # A fine-tuned classifier may have any number of classes, and is not used.
        classifiers = published.classifier or ()
        classifiers = (classifiers,) if isinstance(classifiers, str) else classifiers
        self.unused = tuple(f"{name}." for name in classifiers)
        tensors = read_tensors(path)
        self.tensors = {k: t for k, t in tensors.items() if not k.startswith(self.unused)}
        self.fingerprint = fingerprint(self.tensors, choice.model.partition(".")[0])
        scaling = [[255 * number for number in row] for row in (published.mean, published.std)]
        self.measure(published.input_size[-1], scaling)

    def module(self) -> nn.Module:
        module = import_extra("timm", "timm").create_model(self.choice.model)
        classifier = {k: t for k, t in module.state_dict().items() if k.startswith(self.unused)}
        return self.load_strictly(module, self.tensors | classifier)

    def maps(self, module: nn.Module, pixels: Tensor) -> Tensor:
        found = module.forward_features(pixels)  # type: ignore[operator]
        if found.ndim == 3:
            return as_map(found[:, getattr(module, "num_prefix_tokens", 0) :])
        # Some models put the channels last.
        return found if found.shape[2] == found.shape[3] else found.movedim(3, 1)
