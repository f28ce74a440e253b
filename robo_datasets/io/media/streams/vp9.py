"""The first bits of a VP9 frame, which has no counter."""

from robo_datasets.io.media.streams.stream import Kind, Stream, not_one_picture


class Vp9(Stream):
    decoder = "vp9"

    def see(self, packet: bytes) -> Kind:
        if not packet:
            return Kind.NO_PICTURE
        if packet[0] >> 6 != 0b10:
            raise ValueError(f"is not VP9 (a message begins with {packet[:4]!r})")
        flags = packet[0] << (packet[0] >> 4 & 3 == 3)  # profile 3 has one more bit before them
        shows_earlier_frame, is_predicted, is_shown = flags & 8, flags & 4, flags & 2
        is_superframe = packet[-1] >> 5 == 0b110  # hidden frames, and then the one that is shown
        if not (shows_earlier_frame or is_shown or is_superframe):
            raise not_one_picture(0)
        return Kind.FOLLOWER if shows_earlier_frame or is_predicted else Kind.KEYFRAME
