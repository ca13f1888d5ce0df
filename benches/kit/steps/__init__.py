"""The steps that `plan` lists."""
