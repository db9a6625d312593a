"""Procedurally generated actions, to pretrain on: classes, bodies that perform them, cameras."""
