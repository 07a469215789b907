"""An optimizer for compiled NVIDIA GPU code.

The public interface is the `sassopt` command and its file formats. Every submodule is private.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
