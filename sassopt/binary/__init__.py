"""The containers that hold code: toy128 files, cubins and listings."""
