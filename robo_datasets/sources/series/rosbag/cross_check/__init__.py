"""A second reading of a bag's steps, for `verify`.

An output agrees with a misread input, so what the reader gives is set against the messages once more, in a slow and
plain way. Nothing here may use the reader's code, except to open the files and to decode a message.
"""
