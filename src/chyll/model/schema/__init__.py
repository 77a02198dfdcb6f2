"""Format 3 of the model file's description, as types that msgspec reads, checks and writes.

A part is read from the class of the same name, field by field, and builds one in its turn.
Shapes name their sizes: n full states, of which r are recorded, m inputs, p = n + m entries of a
point, and z latent coordinates.

A checksum shows only that a file is as its writer left it. The checks here keep an edited file
from failing or hanging in a later prediction. Their limits lie far beyond any fit's values.
"""
