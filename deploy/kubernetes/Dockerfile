# From the repository's root: docker build -f deploy/kubernetes/Dockerfile -t daskcluster .
FROM python:3.14-slim
COPY pyproject.toml README.md /source/
COPY daskcluster /source/daskcluster
RUN pip install --no-cache-dir "/source[s3]" && rm -r /source
USER 65534
WORKDIR /tmp
