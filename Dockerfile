FROM python:3.13-slim

COPY pyproject.toml README.md /source/
COPY engine /source/engine
COPY service /source/service
RUN pip install --no-cache-dir '/source[cluster,delta,netcdf,postgres,s3]' \
    && rm -r /source \
    && useradd --uid 10001 eigenstream \
    && install -d -m 700 -o eigenstream /data

USER 10001
WORKDIR /data
VOLUME /data
ENV EIGENSTREAM_HOST=0.0.0.0 EIGENSTREAM_PORT=8000 EIGENSTREAM_DATA_DIR=/data
EXPOSE 8000

HEALTHCHECK --interval=10s --start-period=20s CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['EIGENSTREAM_PORT']), timeout=5); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
CMD ["eigenstream", "serve"]
