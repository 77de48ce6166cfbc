"""Save MediaPipe's pose landmarks of videos, which `measures.py` compares the measures with.

python benchmarks/landmarks.py FOLDER VIDEO...

It needs mediapipe==0.10.21, which needs NumPy 1, so run it in an environment of its own. Each
FOLDER/NAME.npy is [frames, 33, 3]: x and y in pixels, and the visibility. NaN means no person.
"""

import sys
from pathlib import Path

import cv2
import mediapipe
import numpy as np


def landmarks_of(video: str) -> np.ndarray:
    capture, rows = cv2.VideoCapture(video), []
    # Its own smoothing lags, which would delay every turn.
    with mediapipe.solutions.pose.Pose(smooth_landmarks=False) as pose:
        while (frame := capture.read()[1]) is not None:
            found = pose.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)).pose_landmarks
            height, width = frame.shape[:2]
            points = found.landmark if found else []
            row = [(point.x * width, point.y * height, point.visibility) for point in points]
            rows.append(row or np.full((33, 3), np.nan))
    return np.array(rows, np.float32)


if __name__ == "__main__":
    folder, *videos = sys.argv[1:]
    for video in videos:
        np.save(Path(folder, Path(video).stem), landmarks_of(video))
