"""Read the built-in alphabet, or one from `monitor train`."""

from pathlib import Path
from zipfile import BadZipFile

from monitor.errors import UserError
from monitor.symbols import Alphabet

DEFAULT_ALPHABET = Path(__file__).with_name("default-alphabet.npz")


def read_alphabet(path: Path) -> Alphabet:
    try:
        return Alphabet.from_bytes(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except BadZipFile, EOFError, KeyError, TypeError, ValueError:
        raise UserError(f"{path}: not an alphabet that this `monitor train` made") from None
