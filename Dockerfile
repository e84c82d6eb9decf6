FROM python:3.11-slim AS build
RUN python -m venv /opt/slipway
WORKDIR /source
# The dependencies come first, so that a change of the source does not install them again.
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    >/tmp/requirements.txt \
    && /opt/slipway/bin/pip install --no-cache-dir --constraint constraints.txt --requirement /tmp/requirements.txt
COPY . .
RUN /opt/slipway/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
# A volume that is mounted on the home folder takes its owner from here.
RUN useradd --uid 10001 slipway && install -d -o slipway /var/lib/slipway
COPY --from=build /opt/slipway /opt/slipway
ENV PATH=/opt/slipway/bin:$PATH SLIPWAY_HOME=/var/lib/slipway PYTHONUNBUFFERED=1
USER 10001
EXPOSE 8000
CMD ["slipway", "manage", "serve", "web", "--host=0.0.0.0"]
