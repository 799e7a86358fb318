"""An agent's policy and critic as an ONNX file, from raw observations to the env's actions."""
