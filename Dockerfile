FROM python:3.13.14-slim-trixie

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src

# A new named volume takes its owner from the directory that it covers.
RUN useradd --uid 10001 --create-home podwake \
    && install -d -o podwake -g podwake /secrets /sandbox

# A number, so that Kubernetes can tell that it is not root.
USER 10001
ENV PYTHONUNBUFFERED=1
ENTRYPOINT ["podwake"]
CMD ["--help"]
