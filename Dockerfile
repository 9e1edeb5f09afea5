# The steps are those of `./run check-install`: a new environment, and the package with its pins.
FROM python:3.13-slim-trixie

# For `backup` and `restore`. This release's client is PostgreSQL 17, as compose.yaml's server is.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/*

COPY . /usr/src/loadsplitter
RUN python -m venv /opt/loadsplitter \
    && /opt/loadsplitter/bin/pip install --no-cache-dir \
        --constraint /usr/src/loadsplitter/requirements.txt "/usr/src/loadsplitter[search]"

RUN useradd --system --create-home --home-dir /var/lib/loadsplitter loadsplitter
USER loadsplitter
WORKDIR /var/lib/loadsplitter
ENV PATH=/opt/loadsplitter/bin:$PATH

EXPOSE 8000
CMD ["loadsplitter", "web", "--bind", "0.0.0.0:8000"]
