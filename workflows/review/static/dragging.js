const SLACK_PIXELS = 3;

/**
 * `begin(event)` returns nothing, or {move, drop, click}, each of which takes an event.
 * A drag that the browser cancels, as when a finger scrolls, calls `cancel`.
 */
export function onDrag(target, begin) {
  target.addEventListener("pointerdown", (down) => {
    const drag = down.button === 0 && begin(down);
    if (!drag) return;
    const ended = new AbortController();
    const listen = (type, listener) => target.addEventListener(type, listener, { signal: ended.signal });
    let moved = false;
    target.setPointerCapture(down.pointerId);
    listen("pointermove", (event) => {
      moved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > SLACK_PIXELS;
      if (moved) drag.move(event);
    });
    listen("pointerup", (event) => {
      ended.abort();
      (moved ? drag.drop : drag.click)?.(event);
    });
    listen("pointercancel", () => {
      ended.abort();
      drag.cancel?.();
    });
  });
}
