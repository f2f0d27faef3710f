"""The process behind `DisplaySlm`. It reads "slot length" and the greys, and answers "ok"."""

import sys


def serve(display: str, width_px: int, height_px: int, x_px: int, y_px: int) -> None:
    import tkinter

    root = tkinter.Tk(screenName=display or None)
    desktop_px = (root.winfo_screenwidth(), root.winfo_screenheight())
    if x_px + width_px > desktop_px[0] or y_px + height_px > desktop_px[1]:
        raise ValueError(f"the SLM lies outside the desktop of {desktop_px[0]} × {desktop_px[1]}")
    if root.winfo_screendepth() < 24:
        raise ValueError("the display has fewer than 256 greys")
    root.overrideredirect(True)
    root.geometry(f"{width_px}x{height_px}+{x_px}+{y_px}")
    label = tkinter.Label(root, borderwidth=0, highlightthickness=0, padx=0, pady=0, cursor="none")
    label.pack()
    patterns = {}
    while header := sys.stdin.buffer.readline():
        slot, length = map(int, header.split())
        if length:
            pgm = b"P5 %d %d 255\n%b" % (width_px, height_px, sys.stdin.buffer.read(length))
            patterns[slot] = tkinter.PhotoImage(data=pgm, format="ppm")
        label.configure(image=patterns[slot])
        root.lift()
        root.update()
        # A round trip, so that the X server has drawn it.
        root.winfo_pointerxy()
        print("ok", flush=True)


if __name__ == "__main__":
    try:
        serve(sys.argv[1], *map(int, sys.argv[2:]))
    except ImportError:
        print("Python has no tkinter: install python3-tk")
    except Exception as error:
        print(error)
