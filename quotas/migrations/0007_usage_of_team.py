from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("quotas", "0006_sessions")]

    operations = [migrations.AddIndex("usagetotal", models.Index(fields=["team", "day"], name="usage_of_team"))]
