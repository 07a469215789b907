"""From SSA back to instructions: order, registers, layout, scoreboards and stalls."""
