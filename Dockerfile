ARG BASE_IMAGE=python:3.12-slim
# hadolint ignore=DL3006
FROM ${BASE_IMAGE}

# For NVIDIA GPUs, give a CUDA index such as https://download.pytorch.org/whl/cu130 and run with --gpus all.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu

WORKDIR /app
COPY requirements.txt .
RUN grep '^torch' requirements.txt > torch.txt \
    && pip install --no-cache-dir --index-url "${TORCH_INDEX}" --requirement torch.txt \
    && pip install --no-cache-dir --requirement requirements.txt \
    && useradd --uid 1000 --home-dir /tmp --no-create-home howsure

COPY pyproject.toml README.md app.py ./
COPY model model
COPY training training
COPY howsure howsure
COPY weights weights
RUN pip install --no-cache-dir --no-deps --editable . && chmod -R a+rX /app

USER 1000
ENV HOME=/tmp PYTHONDONTWRITEBYTECODE=1 GRADIO_SERVER_NAME=0.0.0.0 GRADIO_SERVER_PORT=7860
EXPOSE 7860
HEALTHCHECK --interval=30s --timeout=5s --start-period=60s CMD ["python", "-m", "howsure.health"]
CMD ["howsure", "serve"]
